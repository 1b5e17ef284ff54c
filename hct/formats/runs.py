"""What the runs of earlier releases stored beside their bundles: their settings, and what tells who was trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hct.cohort import Study
from hct.cohort.clock import ROUNDING
from hct.evaluation.records import Evaluation
from hct.presets import Spec
from hct.screening.ledger import CAUSE, OUTCOME, TIME, digests, group_codes, recorded_events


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
    overall, groups = evaluation.overall, evaluation.groups
    counts = {CAUSE: {0: overall.patients - overall.events, 1: overall.events}}
    if study.group_column:
        keys = digests(group_codes(study, [one.name for one in groups])).tolist()
        counts[study.group_column.casefold()] = {key: one.patients for key, one in zip(keys, groups, strict=True)}
    return counts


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
