"""Every event that a table records is counted, or is listed with the reason. Too many of those refuse the table."""

import numpy as np

from hct.arrays import Bools
from hct.checks.evidence import LEAST_PATIENTS, ends_later
from hct.checks.histories import LOST_UNEVENLY, MOSTLY, STRAYS, excess_undated, is_too_many, tolerated, undated_refusal
from hct.checks.origin import Dataset, Origin, advice_on_death
from hct.cohort import Outcomes, conventions
from hct.cohort.history import DEATH
from hct.cohort.patients import Step
from hct.cohort.spelling import name_key, quoted
from hct.cohort.study import EventColumns, FollowUp
from hct.errors import setting

UNKNOWN_OUTCOME = "Unknown time or event"
FEW_UNKNOWN = 0.05  # of the patients, who cannot bias the risk by much
MOST_LOST = 0.05  # of the outcome's events in all, under any name. A risk is then too low by at most 1.3 points
# Of the patients, whose competing event comes after the outcome was last looked for. CIBMTR stops looking for GVHD at a
# second transplant, which cuts up to 6% short, and 2% by less than the time between two visits. More of those mean that
# the column holds the last visit, or is rounded more coarsely than the time of death.
MOST_CUT_SHORT = 0.07
MOST_CUT_SHORT_SOON = 0.025
BETWEEN_VISITS = 60  # days
LATER = 0.56  # the chance that a patient with an unknown flag has a later time than another. At random it is a half


def account(data: Dataset) -> list[Step]:
    """The steps of the flow from these patients to those with a known outcome."""
    outcome = data.follow_up.outcome
    _, cause = data.time_and_cause
    events = list(map(data.event, data.follow_up.outcome_events))
    has_event = data.history.has_had(data.follow_up.events)
    is_free = np.all([event.is_free for event in events], axis=0)
    is_left_out = np.isnan(cause)
    is_overtaken = data.history.has_any(outcome) & (cause > 1) & (DEATH not in outcome)
    for columns in data.follow_up.outcome_events:
        check_someone_is_free(data, columns)
    _check_left_out(data, has_event, is_free)
    _check_unknown_flags(data)
    _check_exclusive(data)
    _check_followed_after(data)
    _check_first_events(data)
    kept = int((~is_left_out).sum())
    steps = [
        Step(UNKNOWN_OUTCOME, len(cause) - kept, kept, int((has_event & is_left_out).sum())),
        Step("A competing event came first", 0, kept, int(is_overtaken.sum())),
        _censored_away(data, kept),
    ]
    return [step for step in steps if step.removed or step.events]


def check_someone_is_free(data: Dataset, columns: EventColumns) -> None:
    """If what means never was read as unknown or as a time, every patient would seem to get the event."""
    event = data.event(columns)
    if columns.name == DEATH or event.is_free.any() or event.is_dated.sum() < LEAST_PATIENTS:
        return
    if not columns.flag_column or np.isnan(event.onset).sum() >= max(LEAST_PATIENTS, len(event.onset) / 10):
        raise data.refusal(
            columns.status_column,
            f"nobody is known to be free of {columns.words}",
            repair="Mark those who never had it. In a table, their flag is 0, or their time is blank if there is no "
            "flag. In an estimator's `history`, their time is inf.",
        )


def check_someone_has_it(data: Dataset, columns: EventColumns) -> None:
    """A column of times that is blank throughout may mean that nobody had the event, or that it was not recorded."""
    event = data.event(columns)
    if event.written is not None or not event.is_free.all():
        return
    follow_up = data.follow_up
    if data.is_training:
        is_missed = any(columns.name in outcome.events for outcome in (follow_up, *follow_up.outcomes))
    else:
        is_missed = columns.pace is not None and columns.pace.share * len(data.rows) >= LEAST_PATIENTS
    if is_missed:
        raise data.refusal(
            columns.time_column,
            f"it is blank in every row, as if nobody had had {columns.words}",
            repair="Fill in the times. If it was not recorded, these patients can show no outcome that needs it.",
        )


def require_events(origin: Origin, follow_up: FollowUp, outcomes: Outcomes) -> None:
    """A model needs events of every cause, and its validation those of the first."""
    if not len(outcomes):
        problem = f"no patient has both a time and an event ({quoted(follow_up.event_column)})"
        repair = "Check the names of the columns. If this outcome is not recorded for these patients, choose another."
        raise origin.refusal(follow_up.time_column, problem, repair=repair)
    for number, cause in enumerate(follow_up.causes if origin.is_training else follow_up.causes[:1], 1):
        if not (outcomes.cause == number).any():
            raise origin.refusal(
                follow_up.event_column,
                f"no patient has the cause {quoted(cause)}",
                options=f"If nothing competes with the event, state that with {setting('no_competing_event')}.",
                repair="Check the codes.",
            )
    if not outcomes.event.any():
        raise origin.refusal(
            follow_up.event_column, f"no events among {len(outcomes):,} patients", repair="Check its name and codes."
        )


def _check_left_out(data: Dataset, has_event: Bools, is_free: Bools) -> None:
    """Leaving out the censored rather than the others would make the risk too high."""
    _, cause = data.time_and_cause
    is_left_out = np.isnan(cause)
    if is_left_out.all() or is_left_out.sum() < LEAST_PATIENTS:
        return
    lost = (is_free & is_left_out).sum()
    share_of_free = lost / max(is_free.sum(), 1)
    share_of_events = (has_event & is_left_out).sum() / max(has_event.sum(), 1)
    if is_left_out.mean() >= 0.1 and not (cause == 0).any():
        problem = f"nobody is censored, and {is_left_out.sum():,} rows lack a time or an event"
    elif lost >= LEAST_PATIENTS and share_of_free > share_of_events + LOST_UNEVENLY:
        problem = f"{lost:,} of {is_free.sum():,} patients without an event have no time"
    else:
        return
    follow_up = data.follow_up
    death = follow_up.event(DEATH)
    lacks_last_contact = death and death.time_column == follow_up.time_column and not follow_up.has_event_column
    last_contact = setting("end_column" if follow_up.dates else "time_column")
    column = follow_up.time_column
    for columns in follow_up.outcome_events:
        event = data.event(columns)
        if event.written is not None and (event.is_unknown & np.isfinite(event.written)).sum() > is_left_out.sum() / 2:
            column = columns.status_column  # they have a time, and lack the flag
            lacks_last_contact = False
    raise data.refusal(
        column,
        f"{problem}. Those left out would differ in outcome from those kept",
        options=f"If another column has the last contact, name it with {last_contact}." if lacks_last_contact else "",
        repair="Give everyone without an event their last follow-up, and a code for no event. In an estimator's "
        "`history`, that code is inf.",
    )


def _check_unknown_flags(data: Dataset) -> None:
    """Patients whose flag is unknown are left out. If they are those without the event, the risk is too high."""
    for columns in data.follow_up.outcome_events:
        event = data.event(columns)
        if event.written is None or not columns.flag_column:
            continue
        is_timed = ~np.isnan(event.written)
        is_known = ~np.isnan(event.onset)
        is_unknown = is_timed & event.is_unknown
        is_many = is_unknown.sum() > max(2 * LEAST_PATIENTS, FEW_UNKNOWN * len(is_unknown))
        if is_many and ends_later(event.written, is_unknown, is_timed & is_known) > LATER:
            raise data.refusal(
                columns.flag_column,
                f"it is unknown in {data.listed(is_unknown)}, whose times are like those of patients without "
                f"{columns.words}. Without them, the risk would be too high",
                repair="Mark those who had not had it when last seen as free of it, also if they were then lost to "
                "follow-up. If it was never assessed, write Unknown, and no time.",
            )


def _check_exclusive(data: Dataset) -> None:
    """Flags that share a time cannot say which came first. Some of CIBMTR's `dwo` flags mark later deaths too."""
    first = data.follow_up.outcome_events[0]
    for other in data.follow_up.outcome_events[len(data.follow_up.outcome) :]:
        is_shared = other.time_column == first.time_column and other.flag_column != first.flag_column
        if not is_shared or name_key(other.status_column).startswith("dwo"):
            continue
        has_other = data.event(other).is_dated
        both = data.event(first).is_dated & has_other
        is_always_fatal = other.name == DEATH and not (data.event(first).is_dated & ~has_other).any()
        is_cause_of_death = is_always_fatal and not conventions.is_not_fatal(first.name)
        if is_too_many(both.sum(), has_other.sum()) and not is_cause_of_death:
            advice = f"Give it its own time, as in {setting('history', f'{first.name}=TIME:{first.flag_column}')}."
            if is_always_fatal:
                advice += " If it is a cause of death, give the event another name."
            raise data.refusal(
                first.status_column,
                f"it is flagged together with {quoted(other.status_column)} in {data.listed(both)}, and one time "
                "cannot say which came first",
                options=advice_on_death(first) if data.follow_up.has_event_column else advice,
                repair="Flag only the event that came first.",
            )


def _check_followed_after(data: Dataset) -> None:
    """A table of first events says nothing of the deaths after them, and so nothing of survival."""
    if (death := data.history.events.get(data.likely_death)) is None:
        return
    for columns in data.follow_up.history:
        if columns.name in (DEATH, *data.follow_up.events) or columns.name not in data.history.events:
            continue
        event = data.event(columns)
        ends_there = death.is_free & data.clock.is_like(event.onset, death.until)
        if ends_there.sum() >= max(LEAST_PATIENTS, MOSTLY * event.is_dated.sum()):
            raise data.refusal(
                columns.status_column,
                f"follow-up ends with {columns.words} in {ends_there.sum():,} of {event.is_dated.sum():,} patients, so "
                "the deaths after it are missing, and survival would seem too high",
                options=f"To predict it and death without it, give only {setting('outcome', columns.name)}.",
                repair="Give those patients the time and the flag of their death or last contact.",
            )


def _check_first_events(data: Dataset) -> None:
    """A column whose codes say which of several events came first hides the later ones."""
    for columns in data.follow_up.outcome_events:
        if columns.name == DEATH or columns.no_later_onset or not columns.flag_column:
            continue
        sharing = [other for other in data.follow_up.history if other.columns == columns.columns]
        for other in sharing:
            if other.name in data.follow_up.events or other.name not in data.history.events:
                continue
            has_other = data.event(other).is_dated
            if _outlived(data, other).sum() >= LEAST_PATIENTS and data.event(columns).is_free[has_other].all():
                composite = "+".join(dict.fromkeys((*(one.name for one in sharing), DEATH)))
                raise data.refusal(
                    columns.flag_column,
                    f"it has either {columns.words} or {other.words} for a patient, so whichever came later is missing",
                    options=f"To predict whichever comes first, give only {setting('outcome', composite)}. Only if "
                    f"one rules out the other, state that with {setting('no_later_onset', columns.name)}.",
                    repair="Give each event a time and a flag of its own.",
                )


def _outlived(data: Dataset, columns: EventColumns) -> Bools:
    """The patients who had the event, and are not known to have died on that day."""
    event = data.event(columns)
    death = data.history.events.get(DEATH)
    return event.is_dated & ~data.clock.is_like(event.onset, death.onset) if death else event.is_dated


def check_losses(data: Dataset) -> None:
    """Of the outcome that selects the cohort. Each event of a composite may lose few, and the outcome many."""
    _, cause = data.time_and_cause
    outcome = data.follow_up.outcome
    events = data.follow_up.outcome_events[: len(outcome)]
    undated = np.maximum([excess_undated(data, columns) for columns in events], 0)
    lost = undated.sum() + ((cause == 0) & data.history.has_any(outcome)).sum()
    is_enough_to_see = data.is_training or lost >= LEAST_PATIENTS
    if undated.any() and is_enough_to_see and is_too_many(lost, data.history.has_had(outcome).sum(), MOST_LOST):
        raise undated_refusal(data, events[undated.argmax()])


def _censored_away(data: Dataset, kept: int) -> Step:
    """The patients who are censored before an event that the table records, since another was looked for no longer."""
    time, cause = data.time_and_cause
    competing = data.follow_up.competing
    has_outcome = data.history.has_any(data.follow_up.outcome)
    is_lost = (cause == 0) & (has_outcome | data.history.has_any(competing))
    events = data.follow_up.outcome_events
    ended = {columns.name: (is_lost & (data.event(columns).until == time)).sum() for columns in events}
    culprit = max(events, key=lambda columns: ended[columns.name])
    step = Step(f"Censored earlier, when {culprit.words} was last looked for", 0, kept, int(is_lost.sum()))
    if not is_lost.any():
        return step
    share = min(tolerated(culprit, STRAYS), MOST_LOST)
    loses_outcomes = is_too_many((is_lost & has_outcome).sum(), has_outcome.sum(), share)
    if loses_outcomes or (competing and _loses_competing_events(data, is_lost, culprit)):
        names = ",".join(name for name, count in ended.items() if count and name != DEATH)
        raise data.refusal(
            culprit.time_column,
            f"without {culprit.words}, its time ends before the later events of {is_lost.sum():,} patients, who would "
            f"count as censored: {data.listed(is_lost)}",
            options=f"If it cannot come after that time, or the column holds only onsets, state that with "
            f"{setting('no_later_onset', names)}.",
            repair="Censor every event at that time, if this one was not looked for later. Only if they were free of "
            "it to the end, give them the time of their death or last contact.",
        )
    return step


def _loses_competing_events(data: Dataset, is_lost: Bools, culprit: EventColumns) -> bool:
    """Whether so many are censored away that the incidences would be clearly off."""
    time, _ = data.time_and_cause
    onset = np.min([data.history.events[name].onset for name in data.follow_up.competing], axis=0)
    # A study of an early event stops looking for it, and then the later deaths are rightly censored.
    competes = (onset < np.nanquantile(time, 0.9)) & ~data.history.has_any(data.follow_up.outcome)
    lost = is_lost & competes
    if lost.sum() > max(LEAST_PATIENTS, competes.sum() / 2):
        return True
    if conventions.is_interval(name_key(culprit.time_column)):
        return False
    lost_soon = lost & (onset < time + BETWEEN_VISITS * data.clock.day)
    return _is_clearly_over(lost, MOST_CUT_SHORT) or _is_clearly_over(lost_soon, MOST_CUT_SHORT_SOON)


def _is_clearly_over(rows: Bools, share: float) -> bool:
    """By two standard errors, so that a part of an accepted table is accepted too."""
    most = share * len(rows)
    return bool(rows.sum() > max(LEAST_PATIENTS, most + 2 * np.sqrt(most)))
