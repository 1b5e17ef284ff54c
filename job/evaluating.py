"""A stored model, judged on a later cohort."""

import logging

from hct.cohort.parsing import parse_external
from hct.cohort.parsing.cohorts import require_events
from hct.cohort.parsing.columns import study_columns
from hct.errors import InputError
from hct.evaluation.records import Estimate, Evaluation, Performance
from hct.results import validate_externally
from job.predicting import Model, Novelty
from job.tables import read_table

log = logging.getLogger(__name__)


class ExternalEvaluation(Evaluation):
    """What `hct-job evaluate` writes."""

    synthetic: bool  # the model was trained on synthetic patients
    left_out: int  # rows whose time or event is unknown
    dropped_horizons: tuple[float, ...]  # the model's horizons that this cohort's follow-up cannot support


def evaluate_model(model: Model, url: str) -> ExternalEvaluation:
    bundle, study = model.bundle, model.bundle.study
    table = read_table(url, study_columns(study))
    table.require([study.time_column, study.event_column], "An evaluation needs outcomes, named as in training.")
    cohort = parse_external(table, study)
    if cohort is None:
        raise InputError(f"{table.name} has no patient with both a time and an event. Use `hct-job predict` for it.")
    require_events(table, study, cohort.outcomes)
    if cohort.left_out:
        log.warning("%d of %d patients are left out: their time or event is unknown.", cohort.left_out, len(table))
    Novelty.report_on(bundle, cohort.patients)

    evaluation = validate_externally(bundle, cohort).evaluations[0]
    kept = {at.horizon for at in evaluation.overall.horizons}
    if dropped := tuple(horizon for horizon in study.horizon_times if horizon not in kept):
        times = ", ".join(f"{horizon:g}" for horizon in dropped)
        log.warning("Follow-up in %s is too short for these horizons, which are dropped: %s.", table.name, times)
    return ExternalEvaluation(
        **dict(evaluation), synthetic=bundle.synthetic, left_out=cohort.left_out, dropped_horizons=dropped
    )


def summary(evaluation: ExternalEvaluation) -> str:
    """The headline figures, with their 95% intervals."""
    lines = [f"Score{' (synthetic model)' if evaluation.synthetic else ''}: {_shown(evaluation.score)}"]
    lines.append(_performance("Overall", evaluation.overall))
    if len(evaluation.groups) > 1:
        lines += [_performance(f"  {group.name}", group) for group in evaluation.groups]
    lines += [
        f"Observed over expected risk at {at.horizon:g}: {_shown(at.observed_over_expected)}"
        for at in evaluation.overall.horizons
    ]
    return "\n".join(lines)


def _performance(name: str, of: Performance) -> str:
    return f"{name}: {of.patients:,} patients, {of.events:,} events, concordance {_shown(of.concordance)}"


def _shown(estimate: Estimate | None) -> str:
    if estimate is None:
        return "undefined"
    interval = "" if estimate.low is None else f" ({estimate.low:.3f} to {estimate.high:.3f})"
    return f"{estimate.value:.3f}{interval}"
