"""The patients that a check is given, and where they came from, for the message that refuses them."""

from dataclasses import dataclass
from functools import cached_property

from hct.arrays import Bools, Floats, Ints
from hct.cohort.clock import Clock
from hct.cohort.history import DEATH, Event, History
from hct.cohort.spelling import quoted, rows_in_words
from hct.cohort.study import EventColumns, FollowUp
from hct.errors import InputError, setting


@dataclass(frozen=True)
class Origin:
    name: str
    rows: Ints  # each patient's, as the table's owner would count it
    is_training: bool  # whether options can still change how the table is read

    def refusal(self, column: str, problem: str, *, options: str = "", repair: str = "") -> InputError:
        """The advice is to give some `options`, or to `repair` the table."""
        if not self.is_training:
            options = ""
            repair = repair or "The training table was not like that. Correct this one, or train on it."
        advice = f"{options} Otherwise {repair[0].lower()}{repair[1:]}" if options and repair else options or repair
        return InputError(f"{self.name}, column {quoted(column)}: {problem}. {advice}")

    def listed(self, chosen: Bools) -> str:
        return rows_in_words(self.rows[chosen])


@dataclass(frozen=True)
class Dataset(Origin):
    """The patients' histories, and how their table gives them."""

    follow_up: FollowUp
    history: History

    @property
    def clock(self) -> Clock:
        return self.follow_up.clock

    @cached_property
    def time_and_cause(self) -> tuple[Floats, Floats]:
        """Of the outcome; NaN where it is unknown."""
        return self.history.first_of(self.follow_up.cause_events, self.clock)

    @property
    def likely_death(self) -> str:
        """Its name in the history. An outcome that nobody has named, such as an estimator's `y`, may be death."""
        follow_up = self.follow_up
        is_unnamed = not (DEATH in self.history.events or follow_up.event_name or follow_up.competing)
        return follow_up.outcome[0] if is_unnamed else DEATH

    def event(self, columns: EventColumns) -> Event:
        return self.history.events[columns.name]


def advice_on_death(event: EventColumns) -> str:
    """How to let death compete with an event that was given as two columns."""
    history = f"{setting('history', 'death=TIME:FLAG')} {setting('history', f'event={event.as_option}')}"
    return f"If death has a time of its own, give {history} {setting('outcome', 'event')} in place of the columns."
