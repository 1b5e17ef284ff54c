"""The description of a study. It is built once, stored in the bundle, and used by everything after."""

from typing import Literal

from hct.options import DateOrder, TimeUnit
from hct.record import Record

EVERYONE = "All patients"  # the one group of a table that has no group column
NOT_RECORDED = "Not recorded"  # the group of patients whose group is blank, or a code for unknown
DAYS: dict[TimeUnit, float] = {"days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}

# Who gave a fact. "values" means that nobody did, and that it was read off the column itself.
Source = Literal["option", "dictionary", "convention", "values"]

USUAL_UNKNOWN_CODES = ("99", "999", "9999", "-9", "-99", "-999")
FEW_PATIENTS = 11  # a label that fewer patients have could identify them, and is not stored


class Feature(Record):
    """One input column."""

    name: str
    kind: Literal["number", "label"]
    declared: bool = False  # whether a number is known to be a quantity; if not, it may as well be a code
    description: str = ""
    unit: str = ""
    labels: dict[str, str] = {}  # a value as it is parsed -> its meaning in words
    source: Source = "values"  # of the kind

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


class Dates(Record):
    """The two columns of dates between which follow-up runs."""

    start_column: str
    end_column: str
    order: DateOrder | None = None  # as stated, or as the training table showed it


class Study(Record):
    """How the training table was read, and what it means. Later tables are read the same way."""

    id_column: str
    time_column: str  # with `dates`, the end column
    event_column: str
    group_column: str | None
    features: tuple[Feature, ...]
    missing: dict[str, tuple[str, ...]] = {}  # column -> the codes that mean unknown
    groups: tuple[str, ...] = ()  # as spelled in training, without the rare ones
    time_unit: TimeUnit | None = None  # None if nobody said
    outcome_name: str | None = None  # None if nobody said
    causes: tuple[str, ...] = ()  # with competing events, the names of `Outcomes.cause` 1, 2 and so on
    horizons: tuple[Horizon, ...] = ()  # ascending
    dates: Dates | None = None
    # A code of the event column -> its cause, or 0 for censoring. If empty, the usual codes such as 1 and 0 are read.
    event_codes: dict[str, int] = {}
    competing_columns: tuple[str, ...] = ()  # flags for the last causes, one each
    flag_codes: dict[str, dict[str, int]] = {}  # by competing column: as `event_codes`
    group_labels: dict[str, str] = {}  # a code of the group column -> the group's name
    group_description: str = ""
    event_name: str | None = None  # an event of any cause, in words that fit "the risk of ...": "relapse or death"
    cause_descriptions: dict[str, str] = {}  # a cause -> the same kind of words: "death without relapse" for "trm"
    established: tuple[Feature, ...] = ()  # the scores to compare the model with
    subgroups: tuple[Feature, ...] = ()  # more columns to report performance by
    cluster_column: str | None = None  # each of its values stays within one fold
    where: tuple[str, ...] = ()  # the conditions that selected the cohort
    test_where: tuple[str, ...] = ()  # the conditions that held patients back for external validation
    sources: dict[str, Source] = {}  # the name of a field above, or `missing.COLUMN` -> who gave it

    @property
    def cause_count(self) -> int:
        return max(1, len(self.causes))

    @property
    def horizon_times(self) -> tuple[float, ...]:
        return tuple(horizon.time for horizon in self.horizons)

    @property
    def group_title(self) -> str:
        return self.group_description or self.group_column or ""

    def cause_in_words(self, cause: int) -> str:
        """What `Outcomes.cause` 1, 2 and so on stands for, in words that fit "the risk of ..."."""
        if not self.causes:
            return self.event_name or "the event"
        return self.cause_descriptions.get(self.causes[cause - 1], self.causes[cause - 1])

    def probability_columns(self, horizon: Horizon) -> tuple[str, ...]:
        """The output columns of one horizon: the event-free probability, then each cause's cumulative incidence."""
        return (f"event_free_{horizon.name}", *(f"incidence_{cause}_{horizon.name}" for cause in self.causes))

    def time_in_words(self, time: float) -> str:
        """For example "12 months", "1 year" for the horizon 1y, or "time 12" where the unit is not known."""
        if self.time_unit is None:
            return f"time {time:g}"
        amount, unit = f"{time:g}", self.time_unit
        for horizon in self.horizons:  # a horizon is shown in the unit in which it was asked for
            if horizon.time == time and horizon.name[-1].isalpha():
                amount, unit = horizon.name[:-1], next(unit for unit in DAYS if unit[0] == horizon.name[-1])
        return f"{amount} {unit.removesuffix('s') if amount == '1' else unit}"

    def is_unknown_group(self, name: str) -> bool:
        """Whether a group holds the patients whose group is not known, or seems to: a code such as 99."""
        from hct.cohort.parsing.spelling import label_key, means_unknown  # the parser imports this module

        return means_unknown(name) or label_key(name) in ("n/a", "declined", "refused", *USUAL_UNKNOWN_CODES)
