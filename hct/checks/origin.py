"""Where some patients came from, for the message that refuses them."""

from dataclasses import dataclass

from hct.arrays import Bools, Ints
from hct.cohort.spelling import quoted, rows_in_words
from hct.errors import InputError


@dataclass(frozen=True)
class Origin:
    name: str
    rows: Ints  # each patient's, as the table's owner would count it
    is_training: bool  # whether options can still change how the table is read

    def refusal(self, column: str, problem: str, *, options: str = "", repair: str = "") -> InputError:
        """The advice is to give some `options`, or to `repair` the table."""
        advice = " ".join(filter(None, [options if self.is_training else "", repair]))
        advice = advice or "The training table was not like that. Correct this one, or train a model on it."
        return InputError(f"{self.name}, column {quoted(column)}: {problem}. {advice}")

    def listed(self, chosen: Bools) -> str:
        return rows_in_words(self.rows[chosen])
