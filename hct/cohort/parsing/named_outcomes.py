"""The outcomes that `--outcome` names, as functions of the history."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

from hct.cohort.history import DEATH
from hct.cohort.spelling import capitalized, name_key
from hct.cohort.study import EventColumns, Outcome
from hct.errors import InputError, setting

ALL = "all"
NRM = "nrm"
# The outcomes of a transplant paper, by the events of which the first counts.
USUAL = {
    "os": (DEATH,),
    "dfs": ("relapse", DEATH),
    "relapse": ("relapse",),
    NRM: (DEATH, "relapse"),
    "grfs": ("relapse", "agvhd34", "cgvhd", DEATH),
}
SYNONYMS = {"rel": "relapse", "trm": NRM}
MOST_OUTCOMES = 12

log = logging.getLogger(__name__)


def _usual(definition: str, known: Collection[str]) -> str | None:
    """The usual outcome of this name. An event of the history that has such a name is that event."""
    name = SYNONYMS.get(name_key(definition), name_key(definition))
    return name if name in USUAL and name_key(definition) not in known else None


def events_of(text: str, known: Collection[str] = ()) -> tuple[str, ...]:
    definition = text.rpartition("=")[2]
    if usual := _usual(definition, known):
        return USUAL[usual]
    return tuple(dict.fromkeys(name_key(name) for name in definition.split("+") if name.strip()))


def describe_outcomes(
    asked: Sequence[str], history: Iterable[EventColumns], death_competes: bool = True
) -> tuple[Outcome, ...]:
    words = {event.name: event.words for event in history}
    by_name: dict[str, Outcome] = {}
    expanded = (_available(words) if name_key(text) == ALL else [text] for text in asked)
    for text in chain.from_iterable(expanded):
        outcome = _describe(text, words, death_competes)
        given, is_defined, _ = text.partition("=")
        if is_defined and outcome.name in by_name and sum(other.startswith(f"{given}=") for other in asked) > 1:
            raise InputError(f"{setting('outcome')} gives {outcome.name} two definitions. Give each its own name.")
        # A definition of the user's takes the place of the usual one.
        if is_defined or outcome.name not in by_name:
            by_name[outcome.name] = outcome
    if len(by_name) > MOST_OUTCOMES:
        raise InputError(f"{setting('outcome')} takes at most {MOST_OUTCOMES} outcomes.")
    if len(by_name) > 1 and not (death_competes and DEATH in words):
        raise InputError(f"Several outcomes need death in the history, and no {setting('no_competing_event')}.")
    return tuple(by_name.values())


def _available(events: Collection[str]) -> list[str]:
    """The usual outcomes whose events the history has."""
    names = [name for name, needed in USUAL.items() if set(needed) <= set(events)]
    if names and (left_out := [name for name in USUAL if name not in names]):
        absent = [name for name in USUAL["grfs"] if name not in events]
        log.warning(
            "%s gives %s, and not %s: the history has %s, and no event named %s. If it has them under other names, "
            "rename them in %s.",
            setting("outcome", ALL), ", ".join(names), ", ".join(left_out), ", ".join(events), " or ".join(absent),
            setting("history"),
        )  # fmt: skip
    return names or ["os"]


def _describe(text: str, words: Mapping[str, str], death_competes: bool) -> Outcome:
    given, _, definition = text.rpartition("=")
    events = events_of(text, words)
    absent = [name for name in events if name not in words]
    if absent or not events:
        example = absent[0] if absent else "NAME"
        raise InputError(
            f"{setting('outcome', text)} needs events of the history, which has {', '.join(words) or 'none'}. State "
            f"each as in {setting('history', f'{example}=TIME:FLAG')}. The usual outcomes are {', '.join(USUAL)}."
        )
    usual = _usual(definition, words)
    name = name_key(given) or usual or "_or_".join(events)
    if not re.fullmatch(r"[^\W\d]\w{0,60}", name) or name in ("event_free", "incidence", ALL):
        raise InputError(
            f"{setting('outcome', text)} needs another name, of letters and digits, as in gfs=cgvhd+death."
        )
    others = [words[event] for event in events if event != DEATH]
    first = " or ".join(others)
    if usual == NRM:
        causes = {NRM: f"death without {first}", events[1]: first}
        outcome = Outcome(name=name, outcome=(DEATH,), competing=events[1:])
    elif DEATH in events:
        title = f"Survival free of {' and '.join(others)}" if others else "Overall survival"
        return Outcome(name=name, outcome=events, outcome_name=title, event_name=" or ".join((*others, DEATH)))
    elif not death_competes:
        return Outcome(name=name, outcome=events, outcome_name=capitalized(first), event_name=first)
    elif DEATH in words:
        causes = {"_or_".join(events): first, DEATH: f"death without {first}"}
        outcome = Outcome(name=name, outcome=events, competing=(DEATH,))
    else:
        raise InputError(
            f"A patient who dies can no longer have {first}. Add {setting('history', 'death=TIME:FLAG')} or, "
            f"only if nothing competes with the event, state that with {setting('no_competing_event')}."
        )
    return outcome.with_causes(causes, any_cause=f"{first} or death")
