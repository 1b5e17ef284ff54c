"""The gate: a finished run is compared with the latest one before it may replace it."""

import io
import logging

import pandas as pd

from hct.bundle import Bundle
from hct.cohort import Study
from hct.cohort.parsing.spelling import name_key
from hct.errors import FitError, InputError
from hct.results.scores import Scores
from job.config.plan import Plan
from job.gate.margins import Baseline, objections
from job.store import runs, storage
from job.store.decisions import History, Live
from job.store.manifest import Manifest, Verdict

log = logging.getLogger(__name__)

# The settings that say who is studied, and for what. Everything else may change within one study.
_STUDY_SETTINGS = (
    *("id_column", "time_column", "start_column", "end_column", "event_column", "events", "competing_column"),
    *("where", "test_where", "features"),
)


def judge(plan: Plan, scores: Scores, history: History) -> Verdict:
    """A latest run that cannot be read holds the new one, since nothing then shows that it is sound."""
    live, damage, compared, reasons = history.live, history.damage, False, list[str]()
    if plan.inputs.cohort.synthetic or history.pointer == plan.run_id:
        damage = None
    elif live and not live.manifest.synthetic:
        try:
            compared, reasons = _compare(plan, scores, history, live)
        except (InputError, FitError) as error:
            damage = str(error)
    if damage:
        reasons.append(f"The latest run cannot be read, so this one was not compared with it. {damage}")
    return Verdict(
        latest=live.run.run_id if live else None,
        latest_finished_at=live.run.finished_at if live else None,
        compared=compared,
        reasons=tuple(reasons),
    )


def _compare(plan: Plan, scores: Scores, history: History, live: Live) -> tuple[bool, list[str]]:
    """Whether the two runs are of one study, and if so the reasons to hold the new one."""
    url, cohort, then = storage.join(history.output, live.run.run_id), plan.inputs.cohort, live.manifest
    bundle = Bundle.load(lambda name: runs.read_output(url, then, f"model/{name}"))
    changed = {
        key for key in _STUDY_SETTINGS if (then.settings.get(key) or None) != (plan.settings.masked()[key] or None)
    }
    if changed and not _same_study(bundle.study, cohort.study):
        log.info("The latest run, %s, is of another study, so the two are not compared.", live.run.run_id)
        return False, []

    log.info("Comparing with the latest run, %s.", live.run.run_id)
    table = plan.inputs.hashes["train"]
    same_table = table == live.run.table
    same_features = "features" not in changed and then.settings["group_as_feature"] == plan.settings.group_as_feature
    baseline = _baseline(url, then, bundle)
    reasons = objections(baseline, cohort, scores.cross_validation, same_features=same_features, same_table=same_table)
    # After an upgrade, or with other settings, a rejected table gives a run of another name.
    rejected = [run.run_id for run in history.rolled_back() if run.table == table and not same_table]
    return True, [
        *reasons,
        *(f"The run {name} had this training table, and was rolled back." for name in rejected[-1:]),
    ]


def _same_study(before: Study, now: Study) -> bool:
    """Whether two studies have the same outcome and selection of patients, and most of their features in common.

    This is asked only after the user has changed a setting. No change in the data alone makes another study.
    """

    def question(study: Study) -> tuple[object, ...]:
        columns = (study.time_column, study.event_column, *study.causes)
        return tuple(map(name_key, columns)), set(study.where), set(study.test_where)

    ours, theirs = ({name_key(feature.name) for feature in study.features} for study in (before, now))
    return question(before) == question(now) and len(ours & theirs) > len(ours | theirs) / 2


def _baseline(url: str, manifest: Manifest, bundle: Bundle) -> Baseline:
    scores = Scores.model_validate_json(runs.read_output(url, manifest, runs.SCORES))
    oof = io.BytesIO(runs.read_output(url, manifest, "oof.parquet"))
    id_column = bundle.study.id_column
    by_cause = [scores.causes[name].cross_validation for name in bundle.study.causes] or [scores.cross_validation]
    return Baseline(
        study=bundle.study,
        evaluation=scores.cross_validation,
        risks={
            (cause, at.horizon): at.observed.value
            for cause, evaluation in enumerate(by_cause, start=1)
            for at in evaluation.overall.horizons
            if at.observed
        },
        follow_up_limit=bundle.ensemble.limit,
        profile=bundle.profile,
        importances=scores.importances,
        ids=pd.read_parquet(oof, columns=[id_column])[id_column].to_numpy(object),
        risk=lambda patients: bundle.answer(patients, ()).risk(),
    )
