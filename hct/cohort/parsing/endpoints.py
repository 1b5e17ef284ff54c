"""The outcome of a study: its causes, its name, and whether anything competes with it."""

import logging
import re

import numpy as np

from hct.arrays import Bools
from hct.cohort import Outcomes, Study, conventions
from hct.cohort.parsing.events import (
    DEATH_WORDS,
    USUAL_CODES,
    code_key,
    code_keys,
    describe_codes,
    flag_codes,
    has_only_registry_codes,
    read_causes,
)
from hct.cohort.parsing.spelling import label_key, name_key, quoted
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import follow_up_dates, read_times, warn_of_negative_times
from hct.cohort.parsing.unknowns import codes_for, unknown_codes
from hct.cohort.parsing.values import row_numbers
from hct.cohort.study import Source
from hct.errors import InputError, setting
from hct.options import OutcomeOptions

_NOT_FATAL = re.compile(r"relapse|progression|recurrence|gvhd|graft.(versus|vs|failure)|engraftment|recovery|infection")
_INCLUDES_DEATH = re.compile(r"survival|free|(or|and|/|,)[ _]?(death|dead|died)|(death|dead|died)[ _]?(or|after|/|,)")
_ANY_DEATH = re.compile(r"death|dead|died|deceased|mortality|\b[tn]rm\b")
_DENIED = re.compile(r"\b(no|not|neither|without) \w+( n?or \w+|/\w+)?")  # "no relapse or death"

log = logging.getLogger(__name__)


def describe_outcome(table: Table, roles: Study, options: OutcomeOptions) -> Study:
    """Add to a study's columns what their codes mean."""
    cells = table.cells(roles.event_column)
    missing = {cells.name: unknown_codes(cells, options.missing)}
    is_registry_flag = conventions.is_interval(name_key(roles.time_column)) and has_only_registry_codes(cells)
    if by_convention := is_registry_flag and not (missing[cells.name] or options.events or options.censored):
        missing[cells.name] = (conventions.UNKNOWN_FLAG,)
    codes, causes, codes_source = describe_codes(cells, missing[cells.name], options)
    competing, causes_source = _competing_columns(table, roles, options, len(causes))
    for name in competing:  # a patient whose event is unknown has the same code in the competing column
        missing[name] = tuple(dict.fromkeys(unknown_codes(table.cells(name), options.missing) + missing[cells.name]))
    for name in (roles.time_column, *([roles.dates.start_column] if roles.dates else [])):
        missing[name] = unknown_codes(table.cells(name), options.missing, is_time=True)

    words = {_cause_name(cause): _in_words(cause, "") for cause in causes}
    flagged = (*([] if causes else [roles.event_column]), *competing)
    words |= {_cause_name(name): _in_words(name, table.entry(name).description) for name in flagged}
    if "" in words or len(set(map(str.casefold, words))) < len(causes) + len(flagged):
        raise InputError(f"Causes need different names, of letters and digits: not {', '.join((*causes, *flagged))}.")
    sources: dict[str, Source] = {**roles.sources, "event_codes": codes_source}
    if by_convention:
        sources |= {f"missing.{name_key(name)}": "convention" for name in (cells.name, *competing)}
    flags = {name: own for name in competing if (own := flag_codes(table.cells(name)))}
    described = {"event_codes": codes, "competing_columns": competing, "flag_codes": flags, "missing": missing}
    if len(words) > 1:
        sources["causes"] = causes_source
        described |= {"causes": tuple(words), "cause_descriptions": words}
    elif options.no_competing_event:
        sources["causes"] = "option"
    study = roles.model_copy(update=described | {"sources": sources})
    study = _named(table, study, causes[0] if causes else None)
    if study.dates and not study.dates.order:  # a later table may be too short to show the order
        dates = study.dates.model_copy(update={"order": follow_up_dates(table, study).order})
        study = study.model_copy(update={"dates": dates})
    return study


def read_outcomes(table: Table, study: Study) -> tuple[Outcomes, Bools]:
    """The known outcomes, and which rows have one."""
    time, cause = read_times(table, study), read_causes(table, study)
    kept = ~np.isnan(time) & ~np.isnan(cause)
    if kept.any() and cause[kept].all() and (~kept).sum() >= max(10, 0.1 * len(table)):
        raise InputError(
            f"{table.name}: nobody is censored, and {(~kept).sum():,} rows lack a time ({quoted(study.time_column)}) "
            f"or an event ({quoted(study.event_column)}). Leaving them out would keep only the patients with an event. "
            "Give the others their last follow-up and a code for no event, and state unusual codes with "
            f"{setting('events')} and {setting('censored')}."
        )
    if not kept.all():
        warn_of_negative_times(table, study)
    return Outcomes(time[kept], cause[kept] > 0, cause[kept]), kept


def check_outcome(table: Table, study: Study, outcomes: Outcomes, options: OutcomeOptions) -> None:
    """Refuse an outcome whose probabilities would be wrong. The table has a row for each of the outcomes."""
    cells = table.cells(study.event_column)
    for number, cause in enumerate(study.causes, 1):
        if not (outcomes.cause == number).any():
            raise InputError(
                f"{table.name}: no patient has the cause {quoted(cause)}. Check {setting('events')} and "
                f"{setting('competing_column')}; {setting('no_competing_event')} states that nothing competes."
            )
    if not (study.causes or options.no_competing_event) and (
        sign := _sign_of_competition(table, study, outcomes, options)
    ):
        raise cells.error(
            f"{sign}. Counting a competing event as censoring would overstate the risk. Name its flag with "
            f"{setting('competing_column')}, or its code as in {setting('events', '1=relapse,2=nrm')}. A table with "
            "neither needs a column that flags death without the event. Only if nothing competes with the event, state "
            f"that with {setting('no_competing_event')}."
        )
    if options.censored and not options.no_competing_event and len(_meanings(table, study, events=False)) > 1:
        log.warning(
            "Several codes of %s count as censoring. If one of them is an event that rules out the others, such as "
            "death from another cause, the risk is overstated: give it a cause, as in %s.",
            quoted(cells.name),
            setting("events", "1=relapse,2=nrm"),
        )
    time, own = name_key(study.time_column), conventions.time_columns(name_key(cells.name))
    right = next(filter(table.has, own), None) if conventions.endpoint(name_key(cells.name)) else None
    is_in_same_unit = conventions.without_unit(time) == time
    if right and conventions.is_interval(time) and is_in_same_unit and time not in own:
        differs = np.abs(row_numbers(table.cells(right)) - outcomes.time) > 0.1
        if differs[outcomes.event].mean() > 0.05:
            raise cells.error(
                f"its time is {quoted(right)}, and {quoted(study.time_column)} is that of another event. Use "
                f"{setting('time_column', right)}."
            )


def _competing_columns(
    table: Table, roles: Study, options: OutcomeOptions, causes: int
) -> tuple[tuple[str, ...], Source]:
    if options.no_competing_event and (options.competing_column or causes > 1):
        raise InputError(f"{setting('no_competing_event')} contradicts the competing events that are named. Give one.")
    if options.competing_column or options.no_competing_event or causes > 1:
        return options.competing_column, "option"
    found = next(filter(table.has, conventions.competitors(name_key(roles.event_column))), None)
    if found is None:
        return (), "convention"
    log.info("%s competes with %s, so both are modelled.", quoted(found), quoted(roles.event_column))
    return (table.cells(found).name,), "convention"


def _cause_name(text: str) -> str:
    """A cause's name is part of the names of output columns."""
    return re.sub(r"\W+", "_", text).strip("_")


def _in_words(name: str, description: str) -> str:
    if known := conventions.endpoint(name_key(name)) or conventions.endpoint(name_key(description)):
        return known.event
    is_capitalized_word = description[:1].isupper() and description[1:2].islower()
    return (description[0].lower() + description[1:] if is_capitalized_word else description) or name.replace("_", " ")


def _named(table: Table, study: Study, stated_cause: str | None) -> Study:
    """The outcome and its event in words, as far as anything says what they are."""
    description = table.entry(study.event_column).description
    known = _known_endpoint(table, study)
    source: Source
    if study.causes:
        words = [study.cause_in_words(number) for number in range(1, len(study.causes) + 1)]
        listed = ", ".join(words[:-1])
        outcome, event, source = f"{listed} and {words[-1]}", f"{listed} or {words[-1]}", study.sources["causes"]
    elif stated_cause:
        event, source = _in_words(stated_cause, ""), "option"
        outcome = "Overall survival" if event == "death" else event
    elif known:
        outcome, event, source = (
            description or known.outcome,
            known.event,
            "dictionary" if description else "convention",
        )
    elif (meanings := _meanings(table, study, events=True)) and meanings <= set(DEATH_WORDS):
        outcome, event, source = "Overall survival", "death", "values"
    elif description:
        outcome, event, source = description, "", "dictionary"
    else:
        return study
    outcome = outcome[0].upper() + outcome[1:] if outcome.split()[0].islower() else outcome
    named = {"outcome_name": outcome, "event_name": event or None, "sources": study.sources | {"outcome_name": source}}
    return study.model_copy(update=named)


def _meanings(table: Table, study: Study, events: bool) -> set[str]:
    """The event column's codes for an event, or for censoring, in words where they have labels."""
    cells, codes = table.cells(study.event_column), study.event_codes or USUAL_CODES
    labels, present = table.entry(cells.name).labels, code_keys(cells, codes_for(study.missing, cells.name), codes)
    return {code_key(labels.get(code, code)) for code in present if code in codes and bool(codes[code]) == events}


def _sign_of_competition(table: Table, study: Study, outcomes: Outcomes, options: OutcomeOptions) -> str | None:
    if any(_ANY_DEATH.search(_DENIED.sub("", words)) for words in _meanings(table, study, events=False)):
        return "a code for death counts as censoring"
    known = _known_endpoint(table, study)
    if _death_can_come_first(table, study, options):
        return "follow-up can end in another way before this event, and no competing event is named"
    if known and known.event == "death after GVHD":
        return None
    return _dead_when_censored(table, study, outcomes, includes_death=known is not None and not known.competes)


def _known_endpoint(table: Table, study: Study) -> conventions.Endpoint | None:
    description = table.entry(study.event_column).description
    return conventions.endpoint(name_key(study.event_column)) or conventions.endpoint(name_key(description))


def _death_can_come_first(table: Table, study: Study, options: OutcomeOptions) -> bool:
    """Judged by the name that the user gave to the event, or else by its column's name, description and labels."""
    meanings = _meanings(table, study, events=True)
    if len(meanings) > 1 and any(map(_ANY_DEATH.search, meanings)):  # a composite outcome, such as relapse or death
        return False
    cause = options.events[0].partition("=")[2] if options.events else ""
    if known := conventions.endpoint(name_key(cause)) or _known_endpoint(table, study):
        return known.competes
    texts = [label_key(text) for text in (cause, study.event_column, table.entry(study.event_column).description)]
    if meanings & set(DEATH_WORDS) or any(map(_INCLUDES_DEATH.search, (*texts, *meanings))):
        return False
    return any(map(_NOT_FATAL.search, (*texts, *meanings)))


def _dead_when_censored(table: Table, study: Study, outcomes: Outcomes, includes_death: bool) -> str | None:
    censored = ~outcomes.event & (outcomes.time < outcomes.time.max())  # a death after a cut-off does not compete
    others = [name for name in table.names if name and name_key(name) != name_key(study.event_column)]
    survival = next((name for name in others if re.fullmatch(conventions.SURVIVAL_TIME_COLUMNS, name_key(name))), None)
    # An outcome whose name includes every death may have some stray rows.
    deaths, share = (
        (conventions.DEATH_COLUMNS, 0.25) if includes_death else (f"{conventions.DEATH_COLUMNS}|[tn]rm", 0.02)
    )
    same_time = np.ones(len(table), dtype=bool)
    if survival and not study.dates:
        same_time = ~(row_numbers(table.cells(survival)) > outcomes.time * 1.01)
    for name in others:
        described = conventions.endpoint(name_key(table.entry(name).description))
        if re.fullmatch(deaths, name_key(name)) or (described and described.event == "death"):
            cells = table.cells(name)
            labels, keys = table.entry(name).labels, code_keys(cells, ())
            is_dead = [USUAL_CODES.get(code_key(labels.get(key, "")), USUAL_CODES.get(key)) == 1 for key in keys]
            is_coded_1_2 = "2" in keys and "0" not in keys and not labels
            count = (np.array(is_dead)[cells.codes] & censored & same_time).sum()
            if count >= max(3, share * censored.sum()) and not is_coded_1_2:
                return f"{count:,} patients are flagged in {quoted(name)} at the time at which they are censored"
    return None
