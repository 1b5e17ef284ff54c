"""Every event that a table records is counted, or is listed with the reason. Too many of those refuse the table."""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Bools, Floats
from hct.checks.evidence import LEAST_PATIENTS
from hct.checks.histories import STRAYS, is_too_many, tolerated
from hct.checks.origin import Origin
from hct.cohort import Outcomes
from hct.cohort.history import DEATH, History
from hct.cohort.patients import Step
from hct.cohort.spelling import name_key, quoted
from hct.cohort.study import EventColumns, FollowUp
from hct.errors import setting

UNKNOWN_OUTCOME = "Unknown time or event"
LOST_UNEVENLY = 0.1  # of the censored, who may lack a time beyond the share of the events that does


def account(origin: Origin, follow_up: FollowUp, history: History, time: Floats, cause: Floats) -> list[Step]:
    """The steps of the flow from these patients to those with a known outcome. `time` and `cause` are theirs."""
    events = {one.name: history.events[one.name] for one in follow_up.outcome_events}
    is_known = ~np.isnan(cause)
    recorded = np.any([one.is_dated | one.is_undated for one in events.values()], axis=0)
    _check_left_out(origin, follow_up, history, is_known, recorded, cause)
    _check_exclusive(origin, follow_up, history)
    kept = int(is_known.sum())
    steps = [Step(UNKNOWN_OUTCOME, len(cause) - kept, kept, int((recorded & ~is_known).sum()))]
    steps.append(
        Step("A competing event came first", 0, kept, int((_has_any(history, follow_up.outcome) & (cause > 1)).sum()))
    )
    reason, is_lost = _censored_away(origin, follow_up, history, time, cause)
    steps.append(Step(reason, 0, kept, int(is_lost.sum())))
    return [step for step in steps if step.removed or step.events]


def check_someone_is_free(origin: Origin, history: History, event: EventColumns) -> None:
    """If what means never was read as unknown or as a time, every patient would seem to get the event."""
    onset = history.events[event.name].onset
    is_doubtful = not event.flag_column or np.isnan(onset).sum() >= max(LEAST_PATIENTS, len(onset) / 10)
    if is_doubtful and event.name != DEATH and np.isfinite(onset).sum() >= LEAST_PATIENTS and not np.isinf(onset).any():
        raise origin.refusal(
            event.columns[-1],
            f"nobody is known to be free of {event.words}",
            repair="Mark those who never had it. In a table, their flag is 0, or their time is blank if there is no "
            "flag. In an estimator's `history`, their time is inf.",
        )


def require_events(origin: Origin, follow_up: FollowUp, outcomes: Outcomes) -> None:
    """A model needs events of every cause, and its validation those of the first."""
    if not len(outcomes):
        problem = f"no patient has both a time and an event ({quoted(follow_up.event_column)})"
        raise origin.refusal(follow_up.time_column, problem, repair="Check the names of the columns.")
    for number, cause in enumerate(follow_up.causes if origin.is_training else follow_up.causes[:1], 1):
        if not (outcomes.cause == number).any():
            raise origin.refusal(
                follow_up.event_column,
                f"no patient has the cause {quoted(cause)}",
                options=f"If nothing competes with the event, state that with {setting('no_competing_event')}.",
                repair="Otherwise check the codes.",
            )
    if not outcomes.event.any():
        raise origin.refusal(
            follow_up.event_column, f"no events among {len(outcomes):,} patients", repair="Check its name and codes."
        )


def _check_left_out(
    origin: Origin, follow_up: FollowUp, history: History, is_known: Bools, recorded: Bools, cause: Floats
) -> None:
    """Leaving out the censored rather than the others would make the risk too high."""
    is_free = np.all([np.isinf(history.events[one.name].onset) for one in follow_up.outcome_events], axis=0)
    lost = int((is_free & ~is_known).sum())
    beyond_events = lost / max(is_free.sum(), 1) - (recorded & ~is_known).sum() / max(recorded.sum(), 1)
    if is_known.any() and not (cause == 0).any() and (~is_known).sum() >= max(LEAST_PATIENTS, len(cause) / 10):
        problem = f"nobody is censored, and {(~is_known).sum():,} rows lack a time or an event"
    elif is_known.any() and lost >= LEAST_PATIENTS and beyond_events > LOST_UNEVENLY:
        problem = f"{lost:,} of {is_free.sum():,} patients without an event have no time"
    else:
        return
    raise origin.refusal(
        follow_up.time_column,
        f"{problem}. Those left out would differ in outcome from those kept",
        repair="Give everyone without an event their last follow-up, and a code for no event.",
    )


def _check_exclusive(origin: Origin, follow_up: FollowUp, history: History) -> None:
    """Flags that share a time cannot say which came first. CIBMTR's deaths without an event share that event's time."""
    first, *others = follow_up.outcome_events
    for other in others[len(follow_up.outcome) - 1 :]:
        both = history.events[first.name].is_dated & history.events[other.name].is_dated
        is_shared = other.time_column == first.time_column and other.flag_column != first.flag_column
        is_shared &= not name_key(other.columns[-1]).startswith("dwo")
        if is_shared and is_too_many(both.sum(), history.events[other.name].is_dated.sum()):
            raise origin.refusal(
                first.columns[-1],
                f"it is flagged together with {quoted(other.columns[-1])} in {origin.listed(both)}, and one time "
                "cannot say which came first",
                options=f"State each event with a time of its own, as in {setting('history', 'death=TIME:FLAG')}, and "
                f"choose with {setting('outcome')}.",
                repair="Or flag only the event that came first.",
            )


def _censored_away(
    origin: Origin, follow_up: FollowUp, history: History, time: Floats, cause: Floats
) -> tuple[str, Bools]:
    """Who is censored before an event that the table records, since another was looked for no longer; and why."""
    has_outcome = _has_any(history, follow_up.outcome)
    has_competing = _has_any(history, follow_up.competing) & ~has_outcome
    is_lost = (cause == 0) & (has_outcome | has_competing)
    ended = {one.name: (is_lost & (history.events[one.name].until == time)).sum() for one in follow_up.outcome_events}
    culprit = max(follow_up.outcome_events, key=lambda one: ended[one.name])
    # A study of an early event stops looking for it, and then the later deaths are rightly censored.
    for name in follow_up.competing if is_lost.any() else ():
        event = history.events[name]
        has_competing &= ~(event.is_dated & (event.onset >= np.nanquantile(time, 0.9)))
    are_deaths_lost = (is_lost & has_competing).sum() > max(LEAST_PATIENTS, has_competing.sum() / 2)
    if are_deaths_lost or is_too_many((is_lost & has_outcome).sum(), has_outcome.sum(), tolerated(culprit, STRAYS)):
        names = ",".join(name for name, count in ended.items() if count and name != DEATH)
        raise origin.refusal(
            culprit.time_column,
            f"without {culprit.words}, its time ends before the later events of {is_lost.sum():,} patients, who would "
            f"count as censored: {origin.listed(is_lost)}",
            options=f"If it cannot come after that time, or the column holds only onsets, state that with "
            f"{setting('no_later_onset', names)}.",
            repair="Those without it need the time of their death or last contact.",
        )
    return f"Censored earlier, when {culprit.words} was last looked for", is_lost


def _has_any(history: History, names: Sequence[str]) -> Bools:
    return np.asarray(np.any([history.events[name].is_dated for name in names], axis=0))
