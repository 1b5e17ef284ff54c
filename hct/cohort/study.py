"""The description of a study. It is built once, stored in the bundle, and used by everything after."""

from typing import Literal

from hct.record import Record

TimeUnit = Literal["days", "weeks", "months", "years"]


class Feature(Record):
    """One input column."""

    name: str
    kind: Literal["number", "label"]
    declared: bool = False  # whether a number is known to be a quantity; if not, it may as well be a code
    description: str = ""
    labels: dict[str, str] = {}  # a value as it is parsed -> its meaning in words

    @property
    def title(self) -> str:
        return self.description or self.name

    def in_words(self, value: str | float) -> str:
        """A value of this feature, as it is shown to people."""
        key = value if isinstance(value, str) else f"{value:.10g}"
        return self.labels.get(key, key)


class Horizon(Record):
    """A time at which probabilities are given."""

    time: float  # in the unit of the time column
    name: str  # ends the names of output columns, as in `event_free_12` and `event_free_100d`


class Study(Record):
    """How the training table was read, and what it means. Later tables are read the same way."""

    id_column: str
    time_column: str
    event_column: str
    group_column: str | None
    features: tuple[Feature, ...]
    missing: dict[str, tuple[str, ...]] = {}  # column -> the codes that mean unknown
    groups: tuple[str, ...] = ()  # as spelled in training; later tables may differ in case and spaces
    time_unit: TimeUnit | None = None  # None if nobody said
    outcome_name: str | None = None  # None if nobody said
    causes: tuple[str, ...] = ()  # with competing events, the names of `Outcomes.cause` 1, 2 and so on
    horizons: tuple[Horizon, ...] = ()  # ascending

    @property
    def cause_count(self) -> int:
        return max(1, len(self.causes))

    @property
    def horizon_times(self) -> tuple[float, ...]:
        return tuple(horizon.time for horizon in self.horizons)

    def probability_columns(self, horizon: Horizon) -> tuple[str, ...]:
        """The output columns of one horizon: the event-free probability, then each cause's cumulative incidence."""
        return (f"event_free_{horizon.name}", *(f"incidence_{cause}_{horizon.name}" for cause in self.causes))

    def time_in_words(self, time: float) -> str:
        """For example "12 months", or "time 12" where the unit is not known."""
        return f"{time:g} {self.time_unit}" if self.time_unit else f"time {time:g}"
