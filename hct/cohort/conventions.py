"""What the name of a column says, by the conventions of CIBMTR's files and of the competition's table.

Every function takes a name in lower case, as `spelling.name_key` gives it.
"""

import re
from dataclasses import dataclass

from hct.cohort.competition import TIME_COLUMN
from hct.options import TimeUnit

UNKNOWN_FLAG = "99"  # in the flag of an event whose time is an `intx*` column
TRANSPLANT_DATE_COLUMNS = r"(tx|hs?ct|sct|bmt|transplant)_?(date|dt)|(date|dt)_?(of_)?(tx|hs?ct|sct|bmt|transplant)"
YEAR_COLUMNS = ("yeartx", "year_hct", "txyear", "tx_year", "year_tx", "transplant_year", "year_of_transplant")
DEATH_COLUMNS = r"dead|death|died|deceased|(is|os)_?(dead|event|status)|os|(vital|death|dead)_?(status|event|flag)"
SURVIVAL_TIME_COLUMNS = r"intxsurv|(os|surv|survival|death|dead)_?(time|days|months|years)|time_(to_)?(death|os)"


@dataclass(frozen=True)
class Endpoint:
    """An outcome that transplant studies share."""

    names: str  # a regular expression
    event: str  # words that fit "the risk of ..."
    outcome: str
    competes: bool  # whether a patient can die without having had the event
    time_column: str | None = None


_ENDPOINTS = (
    Endpoint(r"dead|death|died|deceased|os|overall_survival", "death", "Overall survival", False, "intxsurv"),
    Endpoint(r"efs|event.free_survival", "an event", "Event-free survival", False),
    Endpoint(r"dfs|disease.free_survival", "relapse or death", "Disease-free survival", False, "intxrel"),
    Endpoint(r"pfs|progression.free_survival", "progression or death", "Progression-free survival", False),
    Endpoint(r"grfs", "GVHD, relapse or death", "GVHD-free, relapse-free survival", False, "intxgrfs"),
    Endpoint(r"[ac]gvhd\d*_?dead", "death after GVHD", "Death after GVHD", False),
    Endpoint(r"rel\d*|relapsed?(/progression)?", "relapse", "Relapse", True, "intxrel"),
    Endpoint(r"progression|progressed", "progression", "Progression", True),
    Endpoint(
        r"[tn]rm\d*|(treatment|transplant).related_mortality|non.?relapse_mortality",
        "death without relapse",
        "Death without relapse",
        True,
        "intxrel",
    ),
    Endpoint(r"agvhd_?24", "acute GVHD of grade 2 to 4", "Acute GVHD of grade 2 to 4", True),
    Endpoint(r"agvhd_?34", "acute GVHD of grade 3 or 4", "Acute GVHD of grade 3 or 4", True),
    Endpoint(r"agvhd\d*|acute_gvhd", "acute GVHD", "Acute GVHD", True),
    Endpoint(r"cgvhd\d*|chronic_gvhd", "chronic GVHD", "Chronic GVHD", True),
    Endpoint(r"gf|graft_failure", "graft failure", "Graft failure", True),
    Endpoint(r"anc", "neutrophil recovery", "Neutrophil recovery", True),
    Endpoint(r"platelet", "platelet recovery", "Platelet recovery", True),
    Endpoint(r"infect(ion)?", "infection", "Infection", True),
)
# These names are as often a baseline count or history. They are outcomes only beside an event time of their own.
_ALSO_BASELINE = r"anc|platelet|infect(ion)?"
_BASELINE = r"proph|prhrx|ppx|prior|prev|hist|diag|dx|(^|_)pre($|_|tx|hct)"
_OTHER_LATER_COLUMNS = (
    DEATH_COLUMNS,
    SURVIVAL_TIME_COLUMNS,
    r"(.*_)?([ac]|acute_|chronic_)gvhd.*",
    r"d100.*|(grp)?cod|cause_of_death|[cl]?rfs|[cl]fs|engraft(ed|ment)|(anc|neutrophil|platelet)_(recovery|engraftment)",
    r"([deprl]fs|grfs|[tn]rm)_?(time|days|months|years|date|event|flag|status)",
    r"([deprl]fs|grfs|[tn]rm|os|dead|death|rel|relapse)_?\d+_?(d|days|m|mo|months|y|yrs?|years?)",  # by a landmark
)


def endpoint(name: str) -> Endpoint | None:
    if name.startswith("dwo") and (other := name[3:].lstrip("_")):
        without = known.event if (known := endpoint(other)) else other
        return Endpoint(name, f"death without {without}", f"Death without {without}", True)
    return next((one for one in _ENDPOINTS if re.fullmatch(one.names, name)), None)


def competitors(event: str) -> tuple[str, ...]:
    """The names that the column of the competing event may have, the likeliest first."""
    if found := re.fullmatch(r"rel(?:apsed?)?(\d*)", event):
        return (f"trm{found[1]}", f"nrm{found[1]}", f"dwo{event}")
    if found := re.fullmatch(r"[tn]rm(\d*)", event):
        return (f"rel{found[1]}", f"relapse{found[1]}")
    # Studies leave out the grades of acute GVHD where they are 2 to 4.
    other_spelling = {"agvhd24": ("dwoagvhd",), "agvhd": ("dwoagvhd24",), "dwoagvhd": ("agvhd24",)}.get(event, ())
    if event.startswith("dwo"):
        return (event[3:].lstrip("_"), *other_spelling)
    return (f"dwo{event}", f"dwo_{event}", *other_spelling)


def time_columns(event: str) -> tuple[str, ...]:
    """The names that CIBMTR may give to the time of this event, the likeliest first."""
    own = event.removeprefix("dwo").lstrip("_")
    usual = known.time_column if (known := endpoint(event)) else None
    suffix = re.sub(r"\D", "", own)
    names = [f"intx{own}", *([usual + suffix, usual] if usual else [])]
    return (*names, *{"agvhd24": ["intxagvhd"], "agvhd": ["intxagvhd24"]}.get(own, []))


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
    return name.startswith("intx") and not name.startswith("intxdx")


def without_unit(name: str) -> str:
    """The usual name of an interval that is marked as days: `intxanc` for `intxanc_days`."""
    return re.sub(r"_?(days?|weeks|months|years)$|_d$", "", name)


def time_unit(name: str) -> TimeUnit | None:
    if name == TIME_COLUMN or name.startswith("intx"):
        return unit_in_name(name) or "months"
    return None


def sounds_baseline(name: str) -> bool:
    """Whether the name speaks of prophylaxis, the diagnosis or the patient's history."""
    return bool(re.search(_BASELINE, name))


def is_after_transplant(name: str) -> bool:
    if name.startswith("intx"):
        return is_interval(name)
    if sounds_baseline(name) or re.fullmatch(_ALSO_BASELINE, name):
        return False
    return endpoint(name) is not None or any(re.fullmatch(names, name) for names in _OTHER_LATER_COLUMNS)
