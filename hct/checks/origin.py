"""Where some patients came from, for the message that refuses them."""

from dataclasses import dataclass

from hct.arrays import Bools, Ints
from hct.cohort.spelling import quoted, rows_in_words
from hct.cohort.study import EventColumns
from hct.errors import InputError, setting


@dataclass(frozen=True)
class Origin:
    name: str
    rows: Ints  # each patient's, as the table's owner would count it
    is_training: bool  # whether options can still change how the table is read

    def refusal(self, column: str, problem: str, *, options: str = "", repair: str = "") -> InputError:
        """The advice is to give some `options`, or to `repair` the table."""
        if not self.is_training:
            options, repair = "", repair or "The training table was not like that. Correct this one, or train on it."
        advice = f"{options} Otherwise {repair[0].lower()}{repair[1:]}" if options and repair else options or repair
        return InputError(f"{self.name}, column {quoted(column)}: {problem}. {advice}")

    def listed(self, chosen: Bools) -> str:
        return rows_in_words(self.rows[chosen])


def advice_on_death(event: EventColumns) -> str:
    """How to let death compete with an event that was given as two columns."""
    columns = ":".join(event.columns)
    history = f"{setting('history', 'death=TIME:FLAG')} {setting('history', f'event={columns}')}"
    return f"If death has a time of its own, give {history} {setting('outcome', 'event')} in place of the columns."
