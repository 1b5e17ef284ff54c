"""The description of a study. It is built once, stored in the bundle, and used by everything after."""

from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hct.arrays import Floats
from hct.cohort.clock import UNIT_LETTERS, Clock
from hct.cohort.history import DEATH
from hct.cohort.measurements import Measuring
from hct.cohort.spelling import capitalized, keys, label_key, means_unknown
from hct.options import DateOrder, MeasurementLayout, TimeUnit
from hct.record import Record

EVERYONE = "All patients"  # the one group of a table that has no group column
NOT_RECORDED = "Not recorded"  # the group of patients whose group is blank, or a code for unknown
YEARS = (1950, 2100)  # of a transplant
PACE_QUANTILES = (0.02, 0.2, 0.5, 0.8, 0.98)

# Who gave a fact. "values" means that nobody did, and that it was read off the column itself.
Source = Literal["option", "dictionary", "convention", "values"]

USUAL_UNKNOWN_CODES = ("99", "999", "9999", "-9", "-99", "-999", "98", "998", "888")


class Feature(Record):
    """One input column."""

    name: str
    kind: Literal["number", "label"]
    declared: bool = False  # whether the kind is certain. A few whole numbers may be a scale or codes
    description: str = ""
    unit: str = ""
    labels: dict[str, str] = {}  # a value as it is parsed -> its meaning in words; in the order in which to show them
    source: Source = "values"  # of the kind
    reference: str | None = None  # the level to compare the others with: a key of `labels`, a number or a band's name
    cuts: tuple[float, ...] = ()  # ascending; each is the lowest value of a band

    @property
    def is_quantity(self) -> bool:
        """Whether it is known to be a quantity. An undeclared number may be a code, and is shown by its values."""
        return self.kind == "number" and self.declared

    @property
    def band_names(self) -> tuple[str, ...]:
        """For the cuts 40 and 60: "Under 40", "40 to under 60" and "60 or more"."""
        cuts = [f"{cut:g}" for cut in self.cuts]
        between = (f"{low} to under {high}" for low, high in pairwise(cuts))
        return (f"Under {cuts[0]}", *between, f"{cuts[-1]} or more") if cuts else ()

    def banded(self, values: ArrayLike) -> "pd.Categorical[Any]":
        """Each value's band, by its name. A blank stays blank."""
        numbers = np.asarray(values, dtype=np.float64)
        bands = np.where(np.isnan(numbers), -1, np.searchsorted(self.cuts, numbers, side="right"))
        return pd.Categorical.from_codes(bands, dtype=pd.CategoricalDtype(list(self.band_names)))

    @property
    def title(self) -> str:
        return self.description or self.name

    def is_reference(self, value: str | float) -> bool:
        return self.reference == (value if isinstance(value, str) else f"{value:.10g}")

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


class Pace(Record):
    """When an event came among the training patients. It tells a later table on another clock."""

    share: float  # of the patients, who had it
    times: tuple[float, ...]  # by which each of PACE_QUANTILES of them had had it


class EventColumns(Record):
    """Where a table holds one event of the history."""

    name: str
    time_column: str
    flag_column: str | None = None  # without one, the time is blank where the event never happened
    codes: dict[str, int] = {}  # of the flag: 1 if it happened. If empty, the usual codes are read
    never: tuple[str, ...] = ()  # the codes of the time that mean the same as a blank
    no_later_onset: bool = False  # whether a patient without it is free of it to the end, whatever the time says
    words: str  # that fit "the risk of ...": "chronic GVHD"
    source: Source = "option"
    pace: Pace | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.time_column, *filter(None, [self.flag_column]))

    @property
    def as_option(self) -> str:
        """As `history` takes it after the name: TIME, TIME:FLAG or TIME:FLAG=YES/NO."""
        columns = ":".join(self.columns)
        if not self.codes:
            return columns
        yes, no = (",".join(code for code, meaning in self.codes.items() if meaning == side) for side in (1, 0))
        return f"{columns}={yes}" if "/" in yes else f"{columns}={yes}/{no}"  # a code with a slash stands alone

    @property
    def status_column(self) -> str:
        """The column that says whether it happened."""
        return self.flag_column or self.time_column


class Definition(Record):
    """Which events of the history make up an outcome, and the words for it."""

    outcome: tuple[str, ...]  # the events that make up the first cause
    competing: tuple[str, ...] = ()  # the event of each further cause
    outcome_name: str | None = None  # None if nobody said
    event_name: str | None = None  # an event of any cause, in words that fit "the risk of ...": "relapse or death"
    causes: tuple[str, ...] = ()  # with competing events, the names of `Outcomes.cause` 1, 2 and so on
    cause_descriptions: dict[str, str] = {}  # a cause -> the same kind of words: "death without relapse" for "trm"

    @property
    def events(self) -> tuple[str, ...]:
        return (*self.outcome, *self.competing)

    @property
    def cause_events(self) -> tuple[tuple[str, ...], ...]:
        """As `History.first_of` takes them."""
        return (self.outcome, *((name,) for name in self.competing))

    def with_causes(self, causes: dict[str, str], any_cause: str = "") -> Self:
        """With the name and the words of each cause, and the words for the whole outcome that follow from them."""
        *others, last = causes.values()
        names = {
            "outcome_name": capitalized(f"{', '.join(others)} and {last}"),
            "event_name": any_cause or f"{', '.join(others)} or {last}",
        }
        return self.model_copy(update=names | {"causes": tuple(causes), "cause_descriptions": causes})


class Outcome(Definition):
    """One of several outcomes of a study. Its name begins the names of its columns."""

    name: str

    @property
    def definition(self) -> str:
        """By the events of the history: "relapse or death", or "death, before relapse"."""
        return " or ".join(self.outcome) + "".join(f", before {name}" for name in self.competing)

    @property
    def is_survival(self) -> bool:
        """As in a paper, one that includes every death is given as the chance of being free of it."""
        return not self.competing


OVERALL_SURVIVAL = Definition(outcome=(DEATH,), outcome_name="Overall survival", event_name=DEATH)


class FollowUp(Definition):
    """How a table gives each patient's history, and the main outcome."""

    history: tuple[EventColumns, ...]
    outcomes: tuple[Outcome, ...] = ()  # if there are several; the main one first
    time_column: str  # where follow-up ends; with `dates`, the end column
    dates: Dates | None = None
    time_unit: TimeUnit | None = None  # None if nobody said
    late_events: bool = False  # whether the events are known to end later than censoring does
    pace: Pace | None = None  # of the first cause
    missing: dict[str, tuple[str, ...]] = {}  # column -> the codes that mean unknown
    sources: dict[str, Source] = {}  # the name of a field, or `missing.COLUMN` -> who gave it

    @property
    def clock(self) -> Clock:
        return Clock(unit=self.time_unit)

    @property
    def has_event_column(self) -> bool:
        """Whether the outcome was given as a time with an event column, and not as events of the history."""
        return "event_column" in self.sources

    @property
    def states_causes(self) -> bool:
        """Whether it is settled which events compete with the outcome, if any."""
        return "causes" in self.sources

    def for_outcome(self, outcome: Definition) -> Self:
        """The same, with this as its main outcome."""
        return self.model_copy(update={key: getattr(outcome, key) for key in Definition.model_fields})

    def with_outcomes(self, outcomes: tuple[Outcome, ...]) -> Self:
        """The same, with these outcomes. The first is the main one."""
        several = outcomes if len(outcomes) > 1 else ()
        return self.model_copy(update={"outcomes": several}).for_outcome(outcomes[0]).for_cohort

    @property
    def for_cohort(self) -> Self:
        """With several outcomes, a patient belongs to the cohort if their survival is known."""
        return self.for_outcome(OVERALL_SURVIVAL) if self.outcomes else self

    @property
    def endings(self) -> tuple[str, ...]:
        """The events after which nothing more is asked about a patient."""
        return self.for_cohort.events

    @property
    def outcome_events(self) -> tuple[EventColumns, ...]:
        """Those of every cause, in order."""
        by_name = {event.name: event for event in self.history}
        return tuple(by_name[name] for name in self.events)

    @property
    def intermediate_events(self) -> tuple[EventColumns, ...]:
        """The events of the history that a patient can have had before any of the endings."""
        # An ending may stand in the history again, with another time. Death's flag may code other events too.
        ending = {event.status_column for event in self.for_cohort.outcome_events if event.name != DEATH}
        return tuple(event for event in self.history if event.name != DEATH and event.status_column not in ending)

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """The columns that a table needs for its outcomes to be read."""
        start = [self.dates.start_column] if self.dates else []
        events = (name for event in self.outcome_events for name in event.columns)
        return tuple(dict.fromkeys((*start, self.time_column, *events)))

    @property
    def history_columns(self) -> set[str]:
        """The keys of the columns of all events."""
        return keys(name for event in self.history for name in event.columns)

    @property
    def event_column(self) -> str:
        """The column by which messages name the outcome."""
        return self.outcome_events[0].status_column

    @property
    def at_risk_in_words(self) -> str:
        if self.competing and DEATH in self.events:
            return f"alive without {' or '.join(event.words for event in self.outcome_events if event.name != DEATH)}"
        return "alive" if self.event_name == "death" else f"free of {self.event_name or 'the event'}"

    def event(self, name: str) -> EventColumns | None:
        return next((event for event in self.history if event.name == name), None)


class Study(FollowUp):
    """How the training table was read, and what it means. Later tables are read the same way."""

    id_column: str
    group_column: str | None
    features: tuple[Feature, ...]
    groups: tuple[str, ...] = ()  # as spelled in training, without the rare ones
    group_labels: dict[str, str] = {}  # a code of the group column -> the group's name
    group_description: str = ""
    horizons: tuple[Horizon, ...] = ()  # ascending
    entry: Horizon | None = None  # the cohort is those still free of the outcome then; None if all start at 0
    landmarks: tuple[Horizon, ...] = ()  # ascending, each named as it was given
    measuring: Measuring | None = None
    time_dependent: tuple[str, ...] = ()  # the events of the history that are terms of the hazard ratios
    established: tuple[Feature, ...] = ()  # the scores to compare the model with
    subgroups: tuple[Feature, ...] = ()  # more columns to report performance by
    cluster_column: str | None = None  # each of its values stays within one fold
    centre_column: str | None = None  # it is the `cluster_column` too
    description: str = ""  # of the patients, in the user's words
    where: tuple[str, ...] = ()  # the conditions that selected the cohort
    test_where: tuple[str, ...] = ()  # the conditions that held patients back for external validation
    exact_counts: bool = False
    words: dict[str, str] = {}  # a condition, or the cluster column -> the same in words

    @property
    def start(self) -> float:
        """The time from which every patient of the cohort is at risk."""
        return self.entry.time if self.entry else 0.0

    @property
    def cause_count(self) -> int:
        return max(1, len(self.causes))

    @property
    def horizon_times(self) -> tuple[float, ...]:
        return tuple(horizon.time for horizon in self.horizons)

    @property
    def events_in_use(self) -> tuple[EventColumns, ...]:
        """Those that a later table is read for."""
        needed = (DEATH, *self.events, *self.time_dependent)
        return tuple(event for event in self.history if self.has_course or event.name in needed)

    @property
    def later_terms(self) -> tuple[str, ...]:
        """Those of `time_dependent` that can come before the main outcome."""
        return tuple(name for name in self.time_dependent if name not in self.events)

    @property
    def has_course(self) -> bool:
        """Whether the whole course is modelled, and not one outcome from the transplant."""
        return bool(self.outcomes or self.landmarks or self.measuring)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the study reads, apart from those that only select rows."""
        roles = (self.id_column, *self.outcome_columns, self.group_column, self.cluster_column)
        events = (name for event in self.events_in_use for name in event.columns)
        described = (feature.name for feature in (*self.features, *self.established, *self.subgroups))
        return (*filter(None, roles), *events, *described)

    @property
    def condition(self) -> str:
        """What every figure is conditional on, as in "among those alive at 12 months". Empty without an entry."""
        return f"among those {self.at_risk_in_words} at {self.time_in_words(self.entry.time)}" if self.entry else ""

    @property
    def cluster_in_words(self) -> str:
        """What patients who are not independent share."""
        if self.cluster_column is None:
            return "set of equal rows"
        return "centre" if self.centre_column else f"value of “{self.in_words(self.cluster_column)}”"

    def day_of(self, asked: Floats | None) -> Floats | float:
        """From which a prognosis counts: the day that was asked for, and never one before the entry."""
        return self.start if asked is None else np.fmax(asked, self.start)

    def with_layout(self, layout: MeasurementLayout) -> "Study":
        """For a table of measurements whose columns are not those of training."""
        return self.model_copy(update={"measuring": self.measuring and self.measuring.laid_out(layout)})

    def in_words(self, text: str) -> str:
        return self.words.get(text, text)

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

    def outcome_column(self, name: str, horizon: Horizon) -> str:
        """The output column of one of several outcomes."""
        return f"{name}_{horizon.name}"

    def time_in_words(self, time: float) -> str:
        """For example "12 months", "1 year" for the horizon 1y, or "time 12" where the unit is not known."""
        if self.time_unit is None:
            return f"time {time:g}"
        amount = f"{time:g}"
        unit = self.time_unit
        # A time is shown in the unit in which it was asked for.
        for horizon in (*self.landmarks, *filter(None, [self.entry]), *self.horizons):
            if horizon.time == time and horizon.name[-1].isalpha():
                amount = horizon.name[:-1]
                unit = UNIT_LETTERS[horizon.name[-1]]
        return f"{amount} {unit.removesuffix('s') if amount == '1' else unit}"

    def is_unknown_group(self, name: str) -> bool:
        """Whether a group holds the patients whose group is not known, or seems to: a code such as 99."""
        return means_unknown(name) or label_key(name) in ("n/a", "declined", "refused", *USUAL_UNKNOWN_CODES)
