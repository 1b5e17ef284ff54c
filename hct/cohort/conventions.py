"""What the name of a column says, by the conventions in `conventions.toml`.

Every function takes a name in lower case, as `spelling.name_key` gives it.
"""

import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from math import inf

from hct.cohort.spelling import name_key
from hct.options import TimeUnit

_NAMES = tomllib.loads(files(__package__).joinpath("conventions.toml").read_text(encoding="utf-8"))
_COMPETITION = _NAMES["competition"]
_REGISTRY = _NAMES["registry"]
_LATER = _NAMES["later"]

ID_COLUMN: str = _COMPETITION["id_column"]
TIME_COLUMN: str = _COMPETITION["time_column"]
EVENT_COLUMN: str = _COMPETITION["event_column"]
GROUP_COLUMN: str = _COMPETITION["group_column"]
KNOWN_TITLES: dict[str, str] = _COMPETITION["features"]
KNOWN_FEATURES = tuple(KNOWN_TITLES)
KNOWN_QUANTITIES = tuple(name for name in KNOWN_FEATURES if re.fullmatch(_COMPETITION["quantities"], name))
COMPETITION_ROWS: int = _COMPETITION["rows"]
YEAR_COLUMNS: tuple[str, ...] = tuple(_NAMES["years"])
UNKNOWN_FLAG: str = _REGISTRY["unknown_flag"]
REGISTRY_HISTORY: dict[str, dict[str, list[str]]] = _REGISTRY["history"]


@dataclass(frozen=True)
class Endpoint:
    """An outcome that transplant studies share."""

    names: str
    event: str
    outcome: str | None = None
    time_column: str | None = None
    competes: bool = False
    median_days: Sequence[float] = (0, inf)


_ENDPOINTS = tuple(Endpoint(**fields) for fields in _NAMES["endpoints"])


def endpoint(name: str, description: str = "") -> Endpoint | None:
    """The outcome that a column holds, by its name in any spelling or else by its description."""
    name = name_key(name)
    if name.startswith("dwo") and (other := name[3:].lstrip("_")):
        without = known.event if (known := endpoint(other)) else other
        return Endpoint(name, f"death without {without}", competes=True)
    found = next((usual for usual in _ENDPOINTS if re.fullmatch(usual.names, name)), None)
    return found or (endpoint(description) if description else None)


def is_not_fatal(event: str) -> bool:
    """Whether it is known that patients live on after this event, as they do after a relapse."""
    known = endpoint(event)
    return known is not None and known.competes and not known.event.startswith("death")


def is_relapse(event: str) -> bool:
    known = endpoint(event)
    return known is not None and known.event in ("relapse", "progression")


def trait(name: str, description: str = "") -> str | None:
    """Whether a column holds the patient's "age", "disease" or "period", by its name or its description."""
    keys = (name_key(name), name_key(description))
    return next(
        (kind for kind, names in _NAMES["traits"].items() if any(re.fullmatch(names, key) for key in keys)), None
    )


def event_columns(asked: Iterable[str]) -> dict[str, list[tuple[str, ...]]]:
    """The time and the flag that each event may have, the likeliest first: the usual events, and any other `asked`."""
    found = {}
    for name, usual in REGISTRY_HISTORY.items():
        pairs = [(time, flag) for flag in usual["flags"] for time in usual["times"]]
        found[name] = [*pairs, *(tuple(pair.split(":")) for pair in usual.get("pairs", ()))]
    taken = {flag for pairs in found.values() for _, flag in pairs}
    return found | {name: [(f"intx{name}", name)] for name in sorted(asked) if name not in (*found, *taken)}


def competitors(event: str) -> tuple[str, ...]:
    """The names that the column of the competing event may have, the likeliest first."""
    if found := re.fullmatch(r"(?:prog)?rel(?:apsed?|prog)?(\d*)", event):
        return (f"trm{found[1]}", f"nrm{found[1]}", f"dwo{event}")
    if found := re.fullmatch(r"[tn]rm(\d*)", event):
        return tuple(f"{name}{found[1]}" for name in (*_spellings("rel"), "prog"))
    if event.startswith("dwo"):
        return _spellings(event[3:].lstrip("_"))
    return tuple(f"dwo{mark}{name}" for name in _spellings(event) for mark in ("", "_"))


def time_columns(event: str) -> tuple[str, ...]:
    """The names that CIBMTR may give to the time of this event, the likeliest first."""
    flag = event.removeprefix("dwo").lstrip("_")
    usual = known.time_column if (known := endpoint(event)) else None
    suffix = re.sub(r"\D", "", flag)
    return (*(f"intx{name}" for name in _spellings(flag)), *([usual + suffix, usual] if usual else []))


def _spellings(flag: str) -> tuple[str, ...]:
    """A flag's name, and the others that it goes by."""
    same = (name for event in REGISTRY_HISTORY.values() if flag in event["flags"] for name in event["flags"])
    return tuple(dict.fromkeys((flag, *same)))


def unit_in_name(name: str) -> TimeUnit | None:
    """The unit that a name spells out, as `os_days` does."""
    spellings: dict[TimeUnit, str] = {
        "days": r"days?($|_)|_d$",
        "weeks": r"weeks?($|_)|wks?$",
        "months": r"months?($|_)|_mos?$",
        "years": r"years?($|_)|yrs?$",
    }
    return next((unit for unit, words in spellings.items() if re.search(words, re.sub(r"\W", "_", name))), None)


def is_interval(name: str) -> bool:
    """Whether a column is one of CIBMTR's times from the transplant to an event."""
    return bool(re.fullmatch(_REGISTRY["intervals"], name))


def time_unit(name: str) -> TimeUnit | None:
    return (unit_in_name(name) or "months") if name == TIME_COLUMN or name.startswith("intx") else None


def is_named_as_later(name: str, names: Iterable[str]) -> bool:
    """Whether a column's name speaks of the time after the transplant. `names` are those of its whole table."""
    return _says(name, _LATER["names"] + (_LATER["registry_names"] if any(map(is_interval, names)) else []))


def is_described_as_later(description: str) -> bool:
    return _says(description, _LATER["descriptions"])


def _says(text: str, patterns: list[str]) -> bool:
    return any(re.fullmatch(pattern, text) for pattern in patterns) and not re.fullmatch(_LATER["exceptions"], text)
