"""What the runs of earlier releases stored beside their bundles: their settings, and what tells who was trained on."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.cohort import Cohort, Patients, Study
from hct.cohort.clock import ROUNDING
from hct.disclosure import FEWEST_SHOWN, Disclosure
from hct.evaluation import Estimate
from hct.evaluation.records import Evaluation
from hct.presets import Spec
from hct.screening.drift import Profile
from hct.screening.ledger import CAUSE, OUTCOME, TIME, digests, group_codes, recorded_events

COMPARED_RISKS = 2_000


def given_settings(
    stored: Mapping[str, Any], format_version: int, members: Mapping[str, Any], spec: Spec
) -> dict[str, Any]:
    """The settings that the user gave a stored run. `members` and `spec` are what is asked for now.

    Format 1 stored them with the preset's filled in. What a preset can choose counts as not given, and its members
    count as given in the present words if they agree with them.
    """
    if format_version > 1:
        return dict(stored)
    not_given = dict.fromkeys(("folds", "repeats", "combiner"))
    agrees = _trained_as_asked(stored["members"], members, spec)
    return {**stored, **not_given, "members": members if agrees else stored["members"]}


def _trained_as_asked(trained: list[dict[str, Any]], asked: Mapping[str, Any], spec: Spec) -> bool:
    then = {member["name"]: member for member in trained}
    now = {member.name: member.model_dump(mode="json") for member in spec.members}
    for name, table in asked.items():
        if (name in then) != (name in now):
            return False
        if name in now:
            if any(then[name][key] != now[name][key] for key in table.keys() - {"enabled", "params"}):
                return False
            if any(then[name]["params"].get(key) != now[name]["params"][key] for key in table.get("params", {})):
                return False
    return True


def counts_without_ledger(study: Study, evaluation: Evaluation) -> dict[str, dict[int, int]]:
    """Formats 1 and 2 have no ledger, but their scores count its patients by outcome and by group."""
    overall = evaluation.overall
    groups = evaluation.groups
    counts = {CAUSE: {0: overall.patients - overall.events, 1: overall.events}}
    if study.group_column:
        keys = digests(group_codes(study, [one.name for one in groups])).tolist()
        counts[study.group_column.casefold()] = {key: one.patients for key, one in zip(keys, groups, strict=True)}
    return counts


def trained_on_without_ledger(cohort: Cohort, oof_parquet: bytes, risk_of: Callable[[Patients], Floats]) -> Bools:
    """Formats 1 and 2 kept only each patient's ID and risk. Tables that just count alike have unrelated risks."""
    id_column = cohort.study.id_column
    oof = pd.read_parquet(io.BytesIO(oof_parquet), columns=[id_column, "prediction"]).set_index(id_column)
    then = oof["prediction"].reindex(cohort.patients.ids).to_numpy()
    seen: Bools = ~np.isnan(then)
    if len(some := np.flatnonzero(seen)[:COMPARED_RISKS]) >= FEWEST_SHOWN:
        now = risk_of(cohort.patients.take(some))
        seen &= np.corrcoef(now, then[some])[0, 1] > min(0.5, 0.1 + 2 / np.sqrt(len(some)))
    return seen


def overlap_without_fingerprint(cohort: Cohort, profile: Profile) -> int:
    """In format 1, it is all or nobody: the training table alone has exactly its counts in each column."""
    features = cohort.patients.features
    is_training_table = len(cohort) == profile.patients and all(
        np.allclose(marginal.count(features[marginal.name]) / len(cohort), marginal.shares, rtol=0, atol=1e-12)
        for marginal in profile.marginals
    )
    return len(cohort) if is_training_table else 0


def shows_risk_without_count(risk: Estimate | None, patients: int) -> bool:
    """Formats 1 to 3 lack the number of events by a horizon, so the interval must keep clear of a small one."""
    return bool(risk and risk.low and risk.high and Disclosure().shows(min(risk.low, 1 - risk.high) * patients))


def current_ledger(rows: pd.DataFrame) -> pd.DataFrame:
    """Format 3 has only a digest of each onset. So an event has come at an unknown time, or nothing is known of it."""
    for name in rows.select_dtypes(np.uint32).columns:
        if name.startswith("the event "):
            rows = rows.assign(**{name + TIME: np.nan})
            rows[name + CAUSE] = np.where(rows[name] > 0, 1.0, np.nan)
    return rows


def comparable_ledger(now: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """The present ledger, with each event also as `before` has it if that is of format 3: as a digest of its onset.

    It is then compared as a feature is. An onset keeps its old digest if it has only lost its third decimal.
    """
    columns = {}
    for name, event in recorded_events(now).items():
        if name != OUTCOME and name in before:
            onsets = pd.Series(np.where(event.cause > 0, event.time, np.nan))
            old = before[name][before.index.isin(now.index)].reindex(now.index, fill_value=0).to_numpy()
            unrounded = [digests(onsets + lost) for lost in np.linspace(-ROUNDING, ROUNDING, 11)]
            columns[name] = np.where((old > 0) & (old == unrounded).any(axis=0), old, digests(onsets))
    return now.assign(**columns)
