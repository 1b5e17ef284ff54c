"""Gathers what may be shown and fills the template, which is handed no patient's row."""

from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from hct.arrays import Floats
from hct.cohort import Cohort
from hct.metrics import MIN_EVENTS
from hct.record import Record
from hct.report import describing, models, outcomes
from hct.report.charts import STYLES, Axis, Chart
from hct.report.describing import Subset
from hct.report.findings import findings, with_interval
from hct.report.groups import Table, tabulate
from hct.report.privacy import count
from hct.results import Results

CHARTED_FEATURES = 20


class Provenance(Record):
    """What is needed to repeat a run. The command is already quoted for a shell, and holds no credentials."""

    run_id: str
    command: str
    version: str
    input_hashes: dict[str, str]
    libraries: dict[str, str]


@dataclass(frozen=True)
class Hold:
    """Why a complete run did not become the latest model, and the command that makes it so."""

    reasons: tuple[str, ...]
    command: str


@dataclass(frozen=True)
class _Figures:
    by_group: list[outcomes.Survival]
    by_risk: list[outcomes.Survival]
    times: list[Chart]
    targets: list[Chart]
    calibration: list[Chart]
    decision: Chart | None
    training: list[Chart]


def report_files(results: Results, provenance: Provenance, hold: Hold | None = None) -> dict[str, bytes]:
    """A run's report, by path in the run's folder."""
    return {"report.html": render_report(results.cross_fitted.oof.cohort, results, provenance, hold).encode()}


def render_report(cohort: Cohort, results: Results, provenance: Provenance, hold: Hold | None = None) -> str:
    """The whole of `report.html`. It holds no script, refers to no other file, and shows no count from 1 to 10."""
    scores, features = results.scores, cohort.patients.features
    inside = tabulate(scores.cross_validation, cohort.study.group_column)
    outside = scores.outside_validation and tabulate(scores.outside_validation, cohort.study.group_column)
    subsets = describing.shown_groups(cohort.patients.groups, inside)
    has_cox = any(member.learner == "cox" for member in scores.members.values())
    ranked = [one.feature for one in scores.importances[: describing.MAX_FEATURES]]
    described = [name for name in ranked if name != cohort.study.group_column][: describing.DESCRIBED_FEATURES]
    importances = scores.importances[:CHARTED_FEATURES]
    drops = [one.concordance_drop or 0.0 for one in importances]

    def when(horizon: float | None) -> str:
        """Only the generator's unit is known."""
        return "" if horizon is None else f"{horizon:g} months" if scores.synthetic else f"time {horizon:g}"

    pages = Environment(loader=PackageLoader("hct.report"), autoescape=True, undefined=StrictUndefined)
    pages.filters["formatted"] = format
    pages.globals.update(when=when, with_interval=with_interval, min_events=MIN_EVENTS, styles=STYLES)
    return pages.get_template("report.html").render(
        run=provenance,
        hold=hold,
        study=cohort.study,
        scores=scores,
        left_out=count(cohort.left_out),
        inside=inside,
        outside=outside,
        findings=findings(inside, has_cox, when(inside.horizon)),
        outside_findings=outside and findings(outside, has_cox, when(outside.horizon)),
        columns=[(subset.name, subset.size) for subset in subsets],
        max_groups=describing.MAX_GROUPS,
        max_features=describing.MAX_FEATURES,
        characteristics=describing.characteristics(features, described, subsets),
        missing=describing.missing_values(features, ranked, subsets),
        figures=_figures(cohort, results, inside, subsets),
        importances=importances,
        importance_axis=Axis(min([0, *drops]), max([1e-3, *drops]), 1),
    )


def _figures(cohort: Cohort, results: Results, table: Table, subsets: list[Subset]) -> _Figures:
    known, horizon = cohort.outcomes, table.horizon
    unit = "Months" if cohort.synthetic else "Time"
    time = outcomes.time_axis(known.time, 0.9, unit)
    risk: Floats = results.cross_fitted.risk()
    calibration, decision = [], None
    if horizon is not None:
        event_free = results.cross_fitted.probabilities([horizon])[:, 0, 0]
        risk = 1 - event_free  # unlike the risk score, it is comparable across groups
        everyone = Subset(table.overall.name, table.overall.patients, np.arange(len(cohort)))
        panels = subsets if len(subsets[0].rows) == len(cohort) else [everyone, *subsets]
        calibration = models.calibration_charts(known, event_free, horizon, panels)
        if (overall := table.overall.at(horizon)) is not None and not overall.withheld:
            decision = models.decision_chart(known, event_free, horizon)
    return _Figures(
        by_group=outcomes.survival_charts("By group" if table.groups else table.overall.name, known, subsets, time),
        by_risk=outcomes.survival_charts("By predicted risk", known, outcomes.risk_bands(known, risk), time),
        times=outcomes.time_histograms(known, unit),
        targets=outcomes.target_histograms(known, (member.target for member in results.scores.members.values())),
        calibration=calibration,
        decision=decision,
        training=models.training_charts(results.histories),
    )
