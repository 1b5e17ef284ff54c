"""The gate: a finished run is compared with the latest one, and with the anchor, before it may replace it."""

import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.bundle import Bundle
from hct.cohort import Study
from hct.cohort.spelling import name_key
from hct.errors import FitError, InputError
from hct.formats.runs import counts_without_ledger, current_ledger
from hct.results.scores import Scores
from hct.screening.ledger import TIME, are_same_patients, decode_ledger, ledger
from hct.screening.measurements import changed_measuring
from job.config.plan import Plan
from job.gate import margins
from job.gate.anchor import Anchor, Totals
from job.gate.patients import Change
from job.store import runs, storage
from job.store.decisions import History, Live
from job.store.manifest import Manifest, Verdict
from job.tables import table_bytes

log = logging.getLogger(__name__)

_OUTCOME_SETTINGS = (
    "time_column",
    "start_column",
    "end_column",
    "event_column",
    "events",
    "competing_column",
    "outcome",
)
_SELECTION_SETTINGS = ("where", "test_where", "entry")


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    files: dict[str, bytes]  # the ledgers that the next run will need


@dataclass(frozen=True)
class _Asked:
    """What the user asks of the new run as of the latest. No change in the data alone makes another question."""

    same_table: bool
    same_outcome: bool
    same_selection: bool
    same_features: bool
    same_columns: bool


def judge(plan: Plan, scores: Scores, history: History) -> Judged:
    """A latest run that cannot be read holds the new one, since nothing then shows that it is sound."""
    live, damage, compared, reasons = history.live, history.damage, False, list[str]()
    own, anchor = ledger(plan.inputs.cohort), None
    is_retrained = [move.run.table == runs.training_checksum(plan.inputs.hashes) for move in history.moves[-1:]]
    if plan.inputs.cohort.synthetic or (history.pointer == plan.run_id and all(is_retrained)) or any(is_retrained):
        damage = None
    if live and not (live.manifest.synthetic or plan.inputs.cohort.synthetic or history.pointer == plan.run_id):
        try:
            compared, reasons, anchor = _compare(plan, scores, history, history.last_trained() or live, own)
        except (InputError, FitError) as error:
            damage = str(error)
    if damage:
        reasons.append(f"The latest run cannot be read, so this one was not compared with it. {damage}")
    verdict = Verdict(
        latest=live.run.run_id if live else None,
        latest_finished_at=live.run.finished_at if live else None,
        compared=compared,
        reasons=tuple(reasons),
    )
    files = {runs.LEDGER: table_bytes(own.reset_index(), ".parquet")}
    if anchor:
        files[runs.ANCHOR] = table_bytes(anchor.ledger.reset_index(), ".parquet")
        files[runs.ANCHOR_TOTALS] = runs.json_bytes(anchor.totals)
    return Judged(verdict, files)


def _compare(
    plan: Plan, scores: Scores, history: History, live: Live, own: pd.DataFrame
) -> tuple[bool, list[str], Anchor | None]:
    """Whether the two runs could be compared, the reasons to hold the new one, and its anchor."""
    url, cohort, then = storage.join(history.output, live.run.run_id), plan.inputs.cohort, live.manifest
    bundle = Bundle.load(lambda name: runs.read_output(url, then, f"model/{name}"))
    asked, study = _asked(plan, live, bundle.study), cohort.study
    ratio = margins.unit_ratio(bundle.study, study)
    baseline = _baseline(url, then, bundle)
    if (rows := _read_ledger(url, then, runs.LEDGER, ratio)) is not None:
        latest = Anchor.of(rows, bundle.study)
    else:
        counts = counts_without_ledger(bundle.study, baseline.evaluation)
        latest = Anchor(own.iloc[:0], Totals(counts=counts, life_tables={}))
    by_patient = plan.inputs.table_ids is not None and are_same_patients(latest.ledger, own)
    shares_features = (
        len(_features(bundle.study) & _features(study)) > len(_features(bundle.study) | _features(study)) / 2
    )
    if not (by_patient or (asked.same_outcome and (asked.same_features or shares_features))):
        log.info("The latest run, %s, is of another study, so the two are not compared.", live.run.run_id)
        return False, [], None

    log.info("Comparing with the latest run, %s.", live.run.run_id)
    kinds = [move.kind for move in history.moves if move.run == live.run]
    anchor = None if kinds[-1:] == ["promoted"] else _read_anchor(url, then, bundle.study, ratio)
    if anchor and by_patient and not are_same_patients(anchor.ledger, own):
        anchor = None  # the IDs have changed once, so the first run with these takes its place
    change = Change(latest, own, study, "the latest run")
    reasons = list(change.lost_columns()) if asked.same_columns else []
    reasons = reasons or list(_changes(change, plan, asked, by_patient))
    if anchor and not reasons:
        since = f"the first run{' with these IDs' if by_patient else ''}, or the last that was promoted"
        reasons += _changes(Change(anchor, own, study, since, leeway=2), plan, asked, by_patient)
    if asked.same_selection and bundle.study.measuring and study.measuring:
        reasons += changed_measuring(bundle.study.measuring, study.measuring, ratio)
    if asked.same_outcome:
        check = margins.Check(baseline, cohort, asked.same_features, asked.same_table)
        if asked.same_selection and not by_patient:
            reasons += check.of_whole_cohort()
        reasons += check.of_added_patients()
        if asked.same_selection:
            may_rise = by_patient or asked.same_table or not asked.same_features
            reasons += check.of_score(scores.cross_validation, may_rise)
    # After an upgrade, or with other settings, a rejected table gives a run of another name.
    table = runs.training_checksum(plan.inputs.hashes)
    rejected = [run.run_id for run in history.rolled_back() if run.table == table and not asked.same_table]
    reasons += [f"The run {name} had this training table, and was rolled back." for name in rejected[-1:]]
    if not (asked.same_outcome and asked.same_selection):
        return True, reasons, None
    # With other IDs, nobody can tell whose rows may stay.
    return True, reasons, (anchor or latest).only(own.index if by_patient else pd.Index([]))


def _changes(change: Change, plan: Plan, asked: _Asked, by_patient: bool) -> Iterator[str]:
    is_same_cohort = asked.same_selection and asked.same_outcome
    if by_patient and not asked.same_table:
        # With another selection, a patient has vanished only if the table has lost them.
        yield from change.vanished(None if is_same_cohort else plan.inputs.table_ids)
        yield from change.values()
        yield from change.measurements()
        yield from change.events_of_known_patients(asked.same_outcome)
        if is_same_cohort:
            yield from change.hazards()
    elif is_same_cohort and not by_patient:
        yield from change.margins()


def _asked(plan: Plan, live: Live, before: Study) -> _Asked:
    then, settings, now = live.manifest.settings, plan.settings.masked(), plan.inputs.cohort.study

    def unchanged(*keys: str) -> bool:
        return all((then.get(key) or None) == (settings[key] or None) for key in keys)

    def outcome(study: Study) -> tuple[str, ...]:
        return tuple(map(name_key, (study.time_column, study.event_column, *study.causes, *study.outcome[1:])))

    return _Asked(
        same_table=runs.training_checksum(plan.inputs.hashes) == live.run.table,
        same_outcome=unchanged(*_OUTCOME_SETTINGS) or outcome(before) == outcome(now),
        same_selection=unchanged(*_SELECTION_SETTINGS),
        same_features=unchanged("features", "group_as_feature"),
        same_columns=unchanged(
            "features", "group_as_feature", "group_column", "history", "landmarks", "measured", *_OUTCOME_SETTINGS
        )
        and bool(before.measuring) == bool(now.measuring),
    )


def _features(study: Study) -> set[str]:
    return {name_key(feature.name) for feature in study.features}


def _read_ledger(url: str, manifest: Manifest, name: str, ratio: float) -> pd.DataFrame | None:
    """With its times in the present unit. A run of format 1 or 2 has none."""
    if name not in manifest.files:
        return None
    rows = current_ledger(decode_ledger(runs.read_output(url, manifest, name)))
    return rows.assign(**{name: rows[name] * ratio for name in rows.select_dtypes(float) if str(name).endswith(TIME)})


def _read_anchor(url: str, manifest: Manifest, study: Study, ratio: float) -> Anchor | None:
    """With its times in the present unit. A run of format 3 has every row, and no totals."""
    if (rows := _read_ledger(url, manifest, runs.ANCHOR, ratio)) is None:
        return None
    if runs.ANCHOR_TOTALS not in manifest.files:
        return Anchor.of(rows, study)
    totals = Totals.model_validate_json(runs.read_output(url, manifest, runs.ANCHOR_TOTALS))
    life_tables = {name: table.scaled(ratio) for name, table in totals.life_tables.items()}
    return Anchor(rows, Totals(counts=totals.counts, life_tables=life_tables))


def _baseline(url: str, manifest: Manifest, bundle: Bundle) -> margins.Baseline:
    scores = Scores.model_validate_json(runs.read_output(url, manifest, runs.SCORES))
    oof = io.BytesIO(runs.read_output(url, manifest, runs.OOF))
    id_column = bundle.study.id_column
    return margins.Baseline(
        study=bundle.study,
        evaluation=scores.cross_validation,
        follow_up_limit=bundle.ensemble.limit,
        profile=bundle.profile,
        importances=scores.importances,
        ids=pd.read_parquet(oof, columns=[id_column])[id_column].to_numpy(object),
        forecast=lambda patients, times: bundle.forecast(patients, np.asarray(times)),
    )
