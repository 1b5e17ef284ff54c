"""Puts the sections in order, and writes them as one page and as CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jinja2 import Environment, PackageLoader, StrictUndefined

from hct.cohort import Study
from hct.cohort.spelling import capitalized
from hct.record import Record
from hct.report import centres, course, findings, later, outcomes, patients, predictors
from hct.report.calibration import calibration_chart, calibration_parts, decision_parts
from hct.report.characteristics import table_one
from hct.report.layout import Finding, Part, Section, sentences, tables_of
from hct.report.model import model_parts
from hct.report.performance import comparison_table, ranking_parts, side_by_side
from hct.report.tables import csv_files
from hct.report.views import View, views_of
from hct.report.words import listed, number, outcome_title
from hct.results import OnDay, Results, Validation
from hct.results.validation import later_validations, main_validation

SUMMARY = "summary.txt"
NOT_FOR_SHARING = "Exact counts: not for sharing"
CAUSES_IN_BRIEF = 3

_TEMPLATES = Environment(
    loader=PackageLoader("hct.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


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
class _Page:
    title: str
    facts: Sequence[tuple[str, str]]  # what is predicted, for whom, and how that was tested
    findings: Sequence[Finding]
    sections: Sequence[Section]
    appendix: Sequence[Section]
    view: View
    provenance: Provenance
    synthetic: str | None  # what was generated: "patients" or "model"
    hold: Hold | None = None

    @property
    def warning(self) -> str | None:
        return patients.suspects_in_words(self.view)

    @property
    def is_competition(self) -> bool:
        return patients.is_competition(self.view.study, patients.rows_in_table(self.view))


def report_files(results: Results, provenance: Provenance, hold: Hold | None = None) -> dict[str, bytes]:
    """Write a run's report.

    Parameters
    ----------
    results : Results
        What `train` found.
    provenance : Provenance
        How to repeat the run.
    hold : Hold, optional
        Why the run was held back, if it was.

    Returns
    -------
    dict of str to bytes
        `report.html`, its first screen as `summary.txt`, and its tables as `tables/NAME.csv`. The page holds no
        script and refers to no other file. All follow `hct.disclosure`.
    """
    views = views_of(results.cross_validation)
    external = views_of(results.external, "external_") if results.external else []
    view = views[0]
    study = views[0].study
    scores = results.scores
    ranked = [importance.feature for importance in scores.importances] or [feature.name for feature in study.features]
    leading = external or views
    found = [
        findings.ranking(leading, views if external else (), results.outside_landmarks or results.landmarks),
        findings.worst_group(leading[0], view if external else None),
        findings.probabilities(leading, bool(external), _other_outcomes(results.outside_days or results.days)),
        findings.raises_risk(view, results.effects, results.landmarks),
    ]
    causes = 1 if study.outcomes else len(views)  # in the short sections. "Every outcome" speaks for the others
    validations = {"External": external[:causes], "Cross-validation": views[:causes]}
    sections = [
        Section("course", "Every outcome", course.course_parts(view, results.days, results.outside_days)),
        Section("outcomes", "The outcome", outcomes.outcome_parts(views[:causes])),
        Section("risk-groups", "Risk groups", outcomes.risk_group_parts(views)),
        Section("predictors", "What matters most", predictors.contrast_parts(views[:causes], results.effects)),
        Section(
            "updated",
            "Updated prognosis",
            [
                *later.landmark_parts(view, results.landmarks, results.outside_landmarks),
                *course.event_parts(view, results.event_effects),
            ],
        ),
        Section("validation", "Validation", _validation_parts(validations)),
        Section("centres", "Centres", centres.centre_parts(view)),
    ]
    # The horizons of several outcomes are those of survival. Nobody may be left at risk of an early event by then.
    effects = [predictors.effect_part(cause, results.effects if cause.horizons else ()) for cause in views]
    ratios = [
        part for pair in zip(views, results.hazard_ratios, strict=True) for part in predictors.hazard_ratio_parts(*pair)
    ]
    for name, cox in results.outcome_ratios.items():
        ratios += predictors.hazard_ratio_parts(View(results.days[0].outcomes[name], 1, outcome=name), cox)
    importances = [cause.importances for cause in scores.causes.values()] or [scores.importances]
    for cause, of_features in zip(views, importances, strict=True):
        if of_features:
            effects.append(predictors.importance_part(cause, of_features))
    detailed = [(views, results.days)]
    if external:
        detailed.append((external, results.outside_days))
    appendix = [
        *_details(detailed, ranked),
        Section("hazard-ratios", "Hazard ratios", ratios),
        Section("effects", "Effects and importance", effects),
        Section("model", "The model", model_parts(view, results)),
        _limits(study),
    ]
    new = listed([study.in_words(condition) for condition in study.test_where]) or "the test file"
    apart = f", each {study.cluster_in_words} kept apart" if study.cluster_column else ""
    tested = sentences(
        f"By {scores.folds}-fold cross-validation{apart}.",
        external and f"Then on {view.rule.in_words(len(external[0].cohort))} new patients: {new}.",
    )
    synthetic = "patients" if scores.synthetic else None
    title = f"{_outcome(study)}: model report"
    return _files(_Page(title, _facts(views, tested), found, sections, appendix, view, provenance, synthetic, hold))


def external_report_files(
    days: Sequence[OnDay],
    provenance: Provenance,
    synthetic_model: bool,
    before: Validation | None = None,
) -> dict[str, bytes]:
    """Write the report of a stored model on another cohort. The files are like those of `report_files`.

    The first day is that of the transplant. For a recalibration it is cross-fitted, and `before` is the original
    model's validation.
    """
    views = views_of(main_validation(days))
    landmarks = later_validations(days)
    view = views[0]
    study = views[0].study
    compared = {"After": views, "Before": views_of(before)} if before else {"Validation": views}
    sections = [
        Section("validation", "Validation", _validation_parts(compared, "recalibration" if before else "")),
        Section("course", "Every outcome", course.course_parts(view, days)),
        Section("updated", "Updated prognosis", later.landmark_parts(view, landmarks)),
        Section("centres", "Centres", centres.centre_parts(view)),
        Section("outcomes", "The outcome", outcomes.outcome_parts(views)),
        Section("risk-groups", "Risk groups", outcomes.risk_group_parts(views)),
    ]
    found = [
        findings.ranking(views, (), landmarks),
        findings.worst_group(view),
        findings.probabilities(views, others=_other_outcomes(days)),
    ]
    appendix = [*_details([(views, days)], [feature.name for feature in study.features]), _limits(study)]
    tested = "The finished model predicted these patients, and learned nothing from them."
    if before:
        tested = "The model's probabilities were fitted to these patients. Each is judged by a fit to the others."
    title = f"{_outcome(study)}: {'recalibration' if before else 'external validation'}"
    synthetic = "model" if synthetic_model else None
    return _files(_Page(title, _facts(views, tested), found, sections, appendix, view, provenance, synthetic))


def _files(page: _Page) -> dict[str, bytes]:
    sections, appendix = ([section for section in some if section.parts] for some in (page.sections, page.appendix))
    page = replace(page, sections=sections, appendix=appendix)
    mark = NOT_FOR_SHARING if page.view.rule.exact else ""
    tables = tables_of(part for section in (*sections, *appendix) for part in section.parts)
    lines = [f"{name}: {fact}" for name, fact in page.facts]
    lines += [sentences(finding.question, finding.verdict, finding.detail) for finding in page.findings]
    return {
        "report.html": _TEMPLATES.get_template("report.html").render(page=page, mark=mark).encode(),
        SUMMARY: "".join(f"{' '.join(line.split())}\n" for line in filter(None, (mark, *lines))).encode(),
        **csv_files(tables, mark),
    }


def _outcome(study: Study) -> str:
    name = capitalized(study.outcome_name) if study.outcome_name else f"Time to the event in “{study.event_column}”"
    if study.outcomes:
        name = f"{outcome_title(study, study.outcomes[0])} and other outcomes"
    return sentences(name, study.condition)


def _other_outcomes(days: Sequence[OnDay]) -> list[View]:
    """Those of several but the main one, at the transplant."""
    return [View(validation, 1) for validation in days[0].outcomes.values() if validation is not days[0].main]


def _facts(views: Sequence[View], tested: str) -> list[tuple[str, str]]:
    who = sentences(patients.patients_in_words(views[0]), _observed(views))
    return [("Predicted", _predicted(views)), ("Patients", who), ("Tested", tested)]


def _predicted(views: Sequence[View]) -> str:
    view = views[0]
    study = views[0].study
    horizons = listed([view.when(time) for time in view.horizons], 4)
    when = f" by {horizons}" if horizons else ""
    if study.entry:
        when += f", {study.condition}"
    no_unit = study.time_unit is None and f"The unit of “{study.time_column}” was not stated."
    if not study.outcomes:
        return sentences(f"The risk {listed([f'of {cause.event}' for cause in views], 4)}{when}.", no_unit)
    events = "; ".join(study.for_outcome(outcome).cause_in_words(1) for outcome in study.outcomes)
    return sentences(f"The risk{when} of: {events}. The answers below are for the first.", no_unit)


def _observed(views: Sequence[View]) -> str | None:
    """What happened to the patients by the main horizon."""
    view = views[0]
    study = views[0].study
    horizon = views[0].horizon
    if horizon is None:
        return None
    risks = [(cause, risk) for cause in views[:CAUSES_IN_BRIEF] if (risk := cause.observed(cause.everyone, horizon))]
    if not risks:
        return None
    if study.causes:
        found = "the risk was " + listed(
            [f"{number(risk.value, view.percent)} for {cause.event}" for cause, risk in risks]
        )
    else:
        found = f"{number(risks[0][1].complement.value, view.percent)} were {study.at_risk_in_words}"
    when = view.when(horizon)
    return f"{capitalized(study.condition)}, {found} at {when}." if study.entry else f"At {when}, {found}."


def _validation_parts(validations: dict[str, list[View]], file: str = "") -> list[Part]:
    """The validations that there are, side by side."""
    validations = {name: views for name, views in validations.items() if views}
    first = next(iter(validations.values()))
    tables = []
    charts = []
    for place, view in enumerate(first[: None if file else CAUSES_IN_BRIEF]):
        compared = {name: views[place] for name, views in validations.items()}
        tables.append(side_by_side(compared, file))
        if (horizon := view.horizon) is not None:
            sets = [
                (name if len(compared) > 1 else "", compared_view, compared_view.everyone)
                for name, compared_view in compared.items()
                if horizon in compared_view.horizons
            ]
            charts.append(calibration_chart(sets, horizon, capitalized(view.by(horizon))))
    lead = sentences(
        "Concordance is how often, of two patients, the one with the higher predicted risk has the event first.",
        first[0].horizon and f"Observed over expected is for the risk by {first[0].when(first[0].horizon)}.",
    )
    return [
        Part(lead=lead, charts=charts, tables=[*tables, replace(comparison_table(first[:CAUSES_IN_BRIEF]), file="")])
    ]


def _details(validations: Sequence[tuple[Sequence[View], Sequence[OnDay]]], ranked: Sequence[str]) -> list[Section]:
    """The appendix of one validation, or of two."""
    both = [views for views, _ in validations]
    who = [
        Part(
            "In external validation" if views[0].is_external else "",
            tables=[patients.flow_table(views[0]), table_one(views[0], ranked)],
        )
        for views in both
    ]
    ranking = [part for views in both for part in (*ranking_parts(views), Part(tables=[comparison_table(views)]))]
    return [
        Section("patients", "Patients", who),
        Section(
            "every-outcome",
            "Every outcome at every horizon",
            [part for views, days in validations for part in course.course_details(views[0], days)],
        ),
        Section("all-outcomes", "Outcomes by group", outcomes.outcome_details(both[0])),
        Section(
            "all-risk-groups",
            "Risk groups at every horizon",
            [part for views in both for part in outcomes.risk_group_details(views)],
        ),
        Section("ranking", "Ranking", ranking),
        Section("calibration", "Calibration", [part for views in both for part in calibration_parts(views)]),
        Section("decisions", "Decision curve", decision_parts(both[-1])),
        Section(
            "landmarks",
            "Each landmark",
            [part for views, days in validations for part in later.landmark_details(views, later_validations(days))],
        ),
        Section(
            "all-centres",
            "Every centre",
            [part for views, days in validations for part in centres.centre_details(views[0], days[0])],
        ),
    ]


def _limits(study: Study) -> Section:
    limits = [
        "The results describe patients like these. Other centres, years and treatments can differ.",
        "Intervals of performance reflect which patients were evaluated, with the predictions held fixed. Training "
        "again would add variation.",
        "A gap that could be noise is not proof of equal performance, least of all for small groups.",
        "Censoring is assumed to say nothing about a patient's risk.",
        "Features must be known when follow-up starts. Only the table's owner can vouch for that.",
    ]
    if not (study.causes or study.outcomes):
        limits.append("No other event is taken to compete with this one.")
    publishing = (
        "This report follows the TRIPOD+AI items that the data can answer. A publication must add the source and "
        "setting of the data, eligibility, treatments, how outcome and features were defined and assessed, the reasons "
        "for the sample size, ethical approval, funding, registration, and patient involvement."
    )
    return Section("limits", "Limits", [Part(items=limits), Part(lead=publishing)])
