"""The gate: a finished run is compared with the latest one, and with the anchor, before it may replace it."""

import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass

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
from job.store.decisions import Journal, Live
from job.store.manifest import Manifest, Verdict

log = logging.getLogger(__name__)

_TIME_SETTINGS = ("time_column", "start_column", "end_column")
_OUTCOME_SETTINGS = (*_TIME_SETTINGS, "event_column", "events", "competing_column", "outcome")
_SELECTION_SETTINGS = ("where", "test_where", "entry")
_FEATURE_SETTINGS = ("features", "group_as_feature")
_COLUMN_SETTINGS = (*_FEATURE_SETTINGS, *_OUTCOME_SETTINGS, "group_column", "history", "landmarks", "measured")


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    ledger: pd.DataFrame  # the next run will need this, and the anchor
    anchor: Anchor | None


@dataclass(frozen=True)
class _Asked:
    """What the user asks of the new run as of the latest. No change in the data alone makes another question."""

    same_table: bool
    same_outcome: bool
    same_selection: bool
    same_features: bool
    same_columns: bool


def judge(plan: Plan, scores: Scores, journal: Journal) -> Judged:
    """A latest run that cannot be read holds the new one, since nothing then shows that it is sound."""
    live = journal.live
    now = ledger(plan.inputs.cohort)
    is_checked = not (plan.inputs.cohort.synthetic or journal.pointer == plan.run_id)
    damage = None if plan.inputs.cohort.synthetic or _is_retrained(plan, journal) else journal.damage
    compared = False
    reasons: list[str] = []
    anchor = None
    if live and is_checked and not live.manifest.synthetic:
        try:
            compared, reasons, anchor = _compare(plan, scores, journal, journal.last_trained() or live, now)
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
    return Judged(verdict, now, anchor)


def _is_retrained(plan: Plan, journal: Journal) -> bool:
    """Whether this is the latest run's table again, which needs no comparison if that run is lost."""
    if not journal.moves:
        return journal.pointer == plan.run_id
    return journal.moves[-1].run.table == runs.training_checksum(plan.inputs.hashes)


def _compare(
    plan: Plan, scores: Scores, journal: Journal, live: Live, now: pd.DataFrame
) -> tuple[bool, list[str], Anchor | None]:
    """Whether the two runs could be compared, the reasons to hold the new one, and its anchor."""
    url = storage.join(journal.output, live.run.run_id)
    study = plan.inputs.cohort.study
    bundle = Bundle.load(lambda name: runs.read_output(url, live.manifest, f"model/{name}"))
    asked = _asked(plan, live, bundle.study)
    ratio = margins.unit_ratio(bundle.study, study)
    baseline = _baseline(url, live.manifest, bundle)
    if (rows := _read_ledger(url, live.manifest, runs.LEDGER, ratio)) is not None:
        latest = Anchor.of(rows, bundle.study)
    else:
        counts = counts_without_ledger(bundle.study, baseline.evaluation)
        latest = Anchor(now.iloc[:0], Totals(counts=counts, life_tables={}))
    by_patient = plan.inputs.table_ids is not None and are_same_patients(latest.ledger, now)
    if not (by_patient or (asked.same_outcome and (asked.same_features or _share_features(bundle.study, study)))):
        log.info("The latest run, %s, is of another study, so the two are not compared.", live.run.run_id)
        return False, [], None

    log.info("Comparing with the latest run, %s.", live.run.run_id)
    kinds = [move.kind for move in journal.moves if move.run == live.run]
    anchor = None if kinds[-1:] == ["promoted"] else _read_anchor(url, live.manifest, bundle.study, ratio)
    if anchor and by_patient and not are_same_patients(anchor.ledger, now):
        anchor = None  # the IDs have changed once, so the first run with these takes its place
    change = Change(latest, now, study, "the latest run")
    reasons = list(change.lost_columns()) if asked.same_columns else []
    reasons = reasons or list(_changes(change, plan, asked, by_patient))
    if anchor and not reasons:
        since = f"the first run{' with these IDs' if by_patient else ''}, or the last that was promoted"
        reasons += _changes(Change(anchor, now, study, since, leeway=2), plan, asked, by_patient)
    if asked.same_selection and bundle.study.measuring and study.measuring:
        reasons += changed_measuring(bundle.study.measuring, study.measuring, ratio)
    if asked.same_outcome:
        check = margins.Check(baseline, plan.inputs.cohort, asked.same_features, asked.same_table)
        if asked.same_selection and not by_patient:
            reasons += check.of_whole_cohort()
        reasons += check.of_added_patients()
        if asked.same_selection:
            may_rise = by_patient or asked.same_table or not asked.same_features
            reasons += check.of_score(scores.cross_validation, may_rise)
    # After an upgrade, or with other settings, a rejected table gives a run of another name.
    table = runs.training_checksum(plan.inputs.hashes)
    rejected = [run.run_id for run in journal.rolled_back() if run.table == table and not asked.same_table]
    if rejected:
        reasons.append(f"The run {rejected[-1]} had this training table, and was rolled back.")
    if not (asked.same_outcome and asked.same_selection):
        return True, reasons, None
    anchor = anchor or latest
    stays = anchor.ledger.index.isin(now.index) & by_patient  # with other IDs, nobody can tell who has withdrawn
    return True, reasons, Anchor(anchor.ledger[stays], anchor.totals)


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
    settings = plan.settings.masked()
    now = plan.inputs.cohort.study

    def unchanged(*keys: str) -> bool:
        return all((live.manifest.settings.get(key) or None) == (settings[key] or None) for key in keys)

    def outcome(study: Study) -> tuple[str, ...]:
        return tuple(map(name_key, (study.time_column, study.event_column, *study.causes, *study.outcome[1:])))

    return _Asked(
        same_table=runs.training_checksum(plan.inputs.hashes) == live.run.table,
        same_outcome=unchanged(*_OUTCOME_SETTINGS) or outcome(before) == outcome(now),
        same_selection=unchanged(*_SELECTION_SETTINGS),
        same_features=unchanged(*_FEATURE_SETTINGS),
        same_columns=unchanged(*_COLUMN_SETTINGS) and bool(before.measuring) == bool(now.measuring),
    )


def _share_features(before: Study, now: Study) -> bool:
    old, new = ({name_key(feature.name) for feature in study.features} for study in (before, now))
    return len(old & new) > len(old | new) / 2


def _read_ledger(url: str, manifest: Manifest, name: str, ratio: float) -> pd.DataFrame | None:
    """With its times in the present unit. A run of format 1 or 2 has none."""
    if name not in manifest.files:
        return None
    rows = current_ledger(decode_ledger(runs.read_output(url, manifest, name)))
    times = [column for column in rows.select_dtypes(float).columns if column.endswith(TIME)]
    return rows.assign(**{column: rows[column] * ratio for column in times})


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
    return margins.Baseline(
        study=bundle.study,
        evaluation=scores.cross_validation,
        follow_up_limit=bundle.ensemble.limit,  # of the main outcome; `bundle.limit` is that of the whole course
        profile=bundle.profile,
        importances=scores.importances,
        ids=pd.read_parquet(oof, columns=[bundle.study.id_column]).iloc[:, 0].to_numpy(object),
        forecast=bundle.forecast,
    )
