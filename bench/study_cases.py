"""The commands that a new user would type for each reference table, and what each should find. For `studies.py`."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import neutral
import pandas as pd
from harness import COMPETITION, competition
from study_columns import FOLDER, STUDIES, Columns, Flag, Study, pair
from study_counts import Tally, count_columns, count_history, status

# The events that `--outcome` names for each outcome. Death without relapse is the second cause of `relapse`.
OUTCOMES = {
    "death": ("death",),
    "dfs": ("relapse", "death"),
    "relapse": ("relapse",),
    "nrm": (),
    "agvhd24": ("agvhd24",),
    "agvhd34": ("agvhd34",),
    "cgvhd": ("cgvhd",),
    "anc": ("anc",),
    "platelet": ("platelet",),
    "grfs": ("agvhd34", "cgvhd", "relapse", "death"),
}
COMPOSITES = ("death", "dfs", "grfs")  # nothing competes with these
UNKNOWN = 99
# The charges nearly give the time away, and a customer with a long contract cannot leave early.
LEAKY = {"wa_churn": ("total_charges", "contract")}
LATE_STARTERS = ("cat_adoption",)  # hardly anything ends in the first week, so the values do look like survivors'


@dataclass(frozen=True)
class Case:
    title: str
    options: Sequence[str]
    tally: Tally  # it has no readings where every number would be wrong
    fault: str = ""  # why the command, taken at its word, gives a wrong number
    culprits: Sequence[str] = ()  # a right refusal names one of these columns


@dataclass(frozen=True)
class Saved:
    """A table, and the file that holds it under the names that the user sees."""

    table: pd.DataFrame
    path: Path
    names: Mapping[str, str]
    is_renamed: bool

    def listed(self, columns: Sequence[str]) -> str:
        return ",".join(self.names[column] for column in columns)


def save(table: pd.DataFrame, path: Path, is_renamed: bool) -> Saved:
    names = {column: f"v{place}" if is_renamed else column for place, column in enumerate(table, 1)}
    table.rename(columns=names).to_csv(path, index=False)
    return Saved(table, path, names, is_renamed)


def table_names() -> list[str]:
    return [*dict.fromkeys(study.name for study in STUDIES), "competition", *neutral.published().index]


def cases(name: str, scratch: Path, is_renamed: bool) -> Iterator[Case]:
    """`scratch` is a folder for the files that the commands read."""
    if name == "competition":
        yield _competition_case(scratch, is_renamed)
    elif name in neutral.published().index:
        yield from _benchmark_cases(name, scratch, is_renamed)
    for study in STUDIES:
        if study.name == name:
            yield from _study_cases(study, scratch, is_renamed)


def _competition_case(scratch: Path, is_renamed: bool) -> Case:
    table = competition()
    tally = count_columns(table, pair("efs_time", "efs"))
    if not is_renamed:
        return Case("competition", ["--train", str(COMPETITION / "train.csv")], tally)
    saved = save(table, scratch / "competition.csv", is_renamed)
    options = _plain_options(saved, "efs_time", "efs")
    options += ["--group-column", saved.names["race_group"], "--time-unit", "months"]
    return Case("competition", options, tally)


def _benchmark_cases(name: str, scratch: Path, is_renamed: bool) -> Iterator[Case]:
    whole = neutral.read_table(name)
    parts = {"whole": whole}
    for fold in sorted(set(whole["fold"])):
        parts[f"without fold {fold}"] = whole[whole["fold"] != fold]
    for part, table in parts.items():
        saved = save(table.drop(columns="fold"), scratch / f"{name} {part}.csv", is_renamed)
        options = _plain_options(saved, "time", "status")
        options += ["--horizons", str(table["time"].median())]
        if name in LEAKY:
            options += ["--allow-leaky", saved.listed(LEAKY[name])]
        if name in LATE_STARTERS:
            options += ["--entry", "0"]
        yield Case(f"{name}, {part}", options, count_columns(table, pair("time", "status")))


def _plain_options(saved: Saved, time: str, event: str) -> list[str]:
    """For a table in which every other column but the ID is a feature."""
    features = saved.table.columns.drop(["ID", time, event])
    options = ["--train", str(saved.path), "--id-column", saved.names["ID"], "--features", saved.listed(features)]
    return [*options, "--time-column", saved.names[time], "--event-column", saved.names[event]]


def _study_cases(study: Study, scratch: Path, is_renamed: bool) -> Iterator[Case]:
    original = FOLDER / f"{study.name}.csv"
    saved = save(pd.read_csv(original), scratch / original.name, is_renamed)
    if not is_renamed:
        saved = replace(saved, path=original)
    dictionary = _dictionary(study, saved, scratch)
    for outcome in OUTCOMES:
        for case in _outcome_cases(study, saved, outcome):
            if study.fault:
                # A refusal for the undated events is right too, and comes first.
                others = case.culprits if case.tally.undated else ()
                case = replace(case, tally=Tally(()), fault=study.fault, culprits=[saved.names[study.culprit], *others])
            yield case
            if dictionary:
                options = [*case.options, "--dictionary", str(dictionary)]
                yield replace(case, title=f"{case.title}, dictionary", options=options)


def _dictionary(study: Study, saved: Saved, scratch: Path) -> Path | None:
    original = FOLDER / f"{study.name}_data_dictionary.json"
    if not original.exists():
        return None
    if not saved.is_renamed:
        return original
    names = {column.lower(): name for column, name in saved.names.items()}
    rows = json.loads(original.read_text())
    for row in rows:
        variable = str(row.get("Variable")).strip().lower()
        if variable in names:
            row["Variable"] = names[variable]
    path = scratch / original.name
    path.write_text(json.dumps(rows))
    return path


def _outcome_cases(study: Study, saved: Saved, outcome: str) -> Iterator[Case]:
    """With `--outcome` and with two columns, as far as the study has the columns."""
    table = saved.table
    options = ["--train", str(saved.path), "--id-column", saved.names[study.id_column]]
    options += ["--features", saved.listed(study.features.split(","))]
    options += ["--group-column", saved.names[study.group_column]]
    if _must_state(study, saved):
        options += ["--time-unit", "months"]
    for column, value in study.equal.items():
        table = table[table[column] == value]
        options += ["--where", f"{saved.names[column]}={value}"]
    if study.has_earlier_relapses and outcome != "death":
        time = study.columns["relapse"].time
        table = table[table[time] >= 0]
        options += ["--where", f"{saved.names[time]}>=0"]

    kept = replace(saved, table=table)
    found = []
    if OUTCOMES[outcome] and all(name in study.columns for name in OUTCOMES[outcome]):
        found.append(_history_case(study, kept, outcome))
    if outcome in study.columns:
        found.append(_columns_case(study, kept, outcome))
    cohort = f"{study.name} {study.part}".strip()
    for case in found:
        yield replace(case, title=f"{cohort}, {outcome}, {case.title}", options=[*options, *case.options])


def _history_case(study: Study, saved: Saved, outcome: str) -> Case:
    used = {name: study.columns[name] for name in ("death", *OUTCOMES[outcome])}
    options = ["--outcome", "+".join(OUTCOMES[outcome])]
    if _must_state(study, saved):
        for name, columns in used.items():
            options += ["--history", f"{name}={_history_columns(saved, columns)}"]
        options += _missing_options(saved, [columns.event for columns in used.values()])
    for columns in used.values():
        if columns.fault:
            return Case("--outcome", options, Tally(()), columns.fault, _at_fault(saved, used.values()))
    return Case("--outcome", options, _history_tally(study, saved, outcome), culprits=_at_fault(saved, used.values()))


def _at_fault(saved: Saved, events: Collection[Columns]) -> list[str]:
    """The flags that have no time of their own, and the times that are blank for an event or end early without one."""
    table, found = saved.table, []
    for columns in events:
        flag, time = status(table, columns.event), table[columns.time]
        ends_early = time < table[[one.time for one in events]].max(axis="columns")
        is_undated = (flag == 1) & ~(time >= 0)
        if columns.fault:
            found.append(columns.event.column)
        elif is_undated.any() or (columns.event.column != "dead" and (ends_early & (flag == 0)).any()):
            found.append(columns.time)
    return [saved.names[name] for name in found]


def _history_tally(study: Study, saved: Saved, outcome: str) -> Tally:
    events = [study.columns[name] for name in OUTCOMES[outcome] if name != "death"]
    return count_history(saved.table, events, study.columns["death"], is_composite=outcome in COMPOSITES)


def _history_columns(saved: Saved, columns: Columns) -> str:
    flag = columns.event
    text = f"{saved.names[columns.time]}:{saved.names[flag.column]}"
    if flag == Flag(flag.column):
        return text
    return f"{text}={_joined(flag.yes)}/{_joined(flag.no)}"


def _columns_case(study: Study, saved: Saved, outcome: str) -> Case:
    columns = study.columns[outcome]
    options = _columns_options(study, saved, columns)
    flag = [saved.names[columns.event.column]]
    if columns.fault:
        return Case("two columns", options, Tally(()), columns.fault, flag)
    if outcome not in COMPOSITES and not columns.competing:
        tally = _history_tally(study, saved, outcome)
        fault = f"no flag marks the {tally.readings[0].competing} competing deaths, which would be censored"
        return Case("two columns", options, tally, fault, flag)
    fault = "the flag points the other way" if columns.is_inverted else ""
    tally = count_columns(saved.table, columns)
    culprits = flag if fault else [saved.names[columns.time], *(flag if tally.flagged_twice else [])]
    return Case("two columns", options, tally, fault, culprits)


def _columns_options(study: Study, saved: Saved, columns: Columns) -> list[str]:
    event, competing = columns.event, columns.competing
    options = ["--time-column", saved.names[columns.time], "--event-column", saved.names[event.column]]
    if competing and competing.column == event.column:
        codes = [f"{code}=main" for code in event.yes] + [f"{code}=other" for code in competing.yes]
        return [*options, "--events", ",".join(codes)]
    if len(event.yes) > 1:
        options += ["--events", _joined(event.yes)]
    if competing and (columns.is_competing_named or _must_state(study, saved)):
        options += ["--competing-column", saved.names[competing.column]]
    if _must_state(study, saved):
        options += _missing_options(saved, [event, competing] if competing else [event])
    return options


def _missing_options(saved: Saved, flags: Sequence[Flag]) -> list[str]:
    options = []
    for flag in flags:
        if (saved.table[flag.column] == UNKNOWN).any():
            options += ["--missing", f"{saved.names[flag.column]}={UNKNOWN}"]
    return options


def _must_state(study: Study, saved: Saved) -> bool:
    """Whether no convention tells the package what the outcomes' columns are."""
    return saved.is_renamed or not study.is_conventional


def _joined(codes: Sequence[int]) -> str:
    return ",".join(map(str, codes))
