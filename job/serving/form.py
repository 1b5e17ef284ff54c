"""The fields of the calculator's form, from the model.

A field is named by its place, as in `a3`, so that no column's name needs escaping.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hct.bundle import Bundle
from hct.cohort import Feature, Study
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.spelling import capitalized, name_key
from hct.cohort.study import YEARS, Pace
from hct.disclosure import Disclosure
from hct.report.words import feature_title
from hct.screening.drift import MAX_LEVELS, Marginal

DAY = "day"
SECOND = "second-"  # starts the name of a field's twin in the second scenario
LEADING = 10  # fields that are not folded away
FEWEST_FOLDED = 3  # fewer are not worth a click
SAMPLES = ("latest sample", "sample before it", "third sample", "fourth sample")
# What follows from an event's name. A small cohort may not show it, and a model of format 3 did not look.
IMPLIED = {"agvhd34": ("agvhd24",)}


@dataclass(frozen=True)
class Field:
    """Something that is known at the transplant."""

    name: str
    column: str
    title: str
    choices: dict[str, str]  # each value with its words; none for a number
    span: str = ""  # of a number among the training patients, as in "18 to 79"


@dataclass(frozen=True)
class EventField:
    """Whether an event has come, and on which day."""

    name: str
    onset_name: str
    event: str
    words: str
    implies: tuple[str, ...]
    usual_onsets: tuple[float, float] | None  # the days between which it began for nearly all training patients

    @property
    def title(self) -> str:
        return capitalized(self.words)


@dataclass(frozen=True)
class Sample:
    """The results of one day, with a field for each measured value."""

    title: str
    day: Field
    results: list[Field]

    @property
    def fields(self) -> list[Field]:
        return [self.day, *self.results]


class Form:
    def __init__(self, bundle: Bundle, ranking: Sequence[str]) -> None:
        """`ranking` has the features that matter most first."""
        study = self.study = bundle.study
        ranks = {column: rank for rank, column in enumerate(ranking)}
        self.fields = sorted(_fields(bundle), key=lambda field: ranks.get(field.column, len(ranks)))
        leading = LEADING if len(self.fields) >= LEADING + FEWEST_FOLDED else len(self.fields)
        self.leading = self.fields[:leading]
        self.folded = sorted(self.fields[leading:], key=lambda field: field.title.casefold())
        self.events = _event_fields(bundle) if study.has_course else []
        self.unit = "day" if study.time_unit else "time"
        self.samples = _samples(study, self.unit)
        self.day_length = study.clock.day or 1.0  # in the study's unit
        self.first_day = round(study.start / self.day_length)
        # A day is left after the last, so that there is something to predict.
        last = min(bundle.last_day, bundle.limit - self.day_length) if study.has_course else study.start
        self.last_day = math.floor(last / self.day_length + 1e-6)

    @property
    def titles(self) -> dict[str, str]:
        """By the name of each field but the day's."""
        titles = {field.name: field.title for field in self.fields}
        titles |= {name: event.title for event in self.events for name in (event.name, event.onset_name)}
        for sample in self.samples:
            titles |= {field.name: f"{field.title}, {sample.title}" for field in sample.fields}
        return titles

    def day_in_words(self, day: float) -> str:
        return f"on day {day:g}" if self.study.time_unit else f"at time {day:g}"


def horizon_in_words(study: Study, time: float) -> str:
    """As the horizon was asked for. A landmark at the same time would put "1 year" between 6 and 24 months."""
    return study.model_copy(update={"landmarks": (), "entry": None}).time_in_words(time)


def years_of(feature: Feature, marginal: Marginal, patients: int) -> str | None:
    """If the feature is the year of the transplant, "2008 to 2016" or "mostly 2015 to 2021". Otherwise None.

    A year of few patients is not named, so it is empty if most patients are of such years.
    """
    if {name_key(feature.name), name_key(feature.title)}.isdisjoint(YEAR_COLUMNS):
        return None
    values: list[str | float] = [*marginal.labels, *map(math.floor, marginal.span or ())]
    every = [feature.in_words(value) for value in values]
    if not (every and all(year.isdecimal() and YEARS[0] <= int(year) <= YEARS[1] for year in every)):
        return None
    common = _common(marginal, patients)
    if 2 * sum(common.values()) <= sum(marginal.shares[:-1]):
        return ""
    named = [feature.in_words(value if isinstance(value, str) else math.floor(value)) for value in common]
    span = " to ".join(sorted({min(named), max(named)}))
    return span if (min(named), max(named)) == (min(every), max(every)) else f"mostly {span}"


def _common(marginal: Marginal, patients: int) -> dict[str | float, float]:
    """The values that enough patients had for them to be named, with their shares."""
    values: Sequence[str | float] = marginal.labels or marginal.numbers
    shares = zip(values, marginal.shares, strict=False)
    return {value: share for value, share in shares if Disclosure().shows(round(share * patients))}


def _is_offered(value: str | float, feature: Feature, common: Collection[str | float]) -> bool:
    """As in the report, a rare value could identify a patient, unless a dictionary lists it."""
    is_uncounted = len(common) == MAX_LEVELS  # the profile counts no more levels than these, and the next may be common
    return value in common or is_uncounted or feature.in_words(value) in feature.labels.values()


def _fields(bundle: Bundle) -> list[Field]:
    """A feature of which the model has learned no value is not asked for."""
    study = bundle.study
    pairs = enumerate(zip(study.features, bundle.profile.marginals, strict=True))
    fields = [_field(f"a{place}", feature, marginal, bundle) for place, (feature, marginal) in pairs]
    if bundle.uses_groups and study.group_column and study.group_column not in (field.column for field in fields):
        groups = {name: name for name in study.groups if not study.is_unknown_group(name)}
        title = feature_title(Feature(name=study.group_column, kind="label", description=study.group_description))
        fields.append(Field(f"a{len(fields)}", study.group_column, title, groups))
    return [field for field in fields if field.choices or field.span]


def _field(name: str, feature: Feature, marginal: Marginal, bundle: Bundle) -> Field:
    title = feature_title(feature)
    patients = bundle.profile.patients
    common = _common(marginal, patients)
    if feature.kind == "label":
        columns = (
            column for encoder in bundle.recipe.encoders for column in encoder.labels if column.name == feature.name
        )
        learned = {level for column in columns for level in column.levels if _is_offered(level, feature, common)}
        places = {label: place for place, label in enumerate(feature.labels)}
        levels = sorted(
            learned, key=lambda level: (places.get(level, len(places)), len(level) if level.isdigit() else 0, level)
        )
        return Field(name, feature.name, title, {level: feature.in_words(level) for level in levels})
    if marginal.seen and (feature.labels or not feature.is_quantity):
        offered = [value for value in marginal.seen if _is_offered(value, feature, common)]
        return Field(name, feature.name, title, {f"{value:.10g}": feature.in_words(value) for value in offered})
    if (years := years_of(feature, marginal, patients)) is not None:
        return Field(name, feature.name, title, {}, years or "various years")
    ends = [f"{end:.0f}" if abs(end) >= 10 else f"{end:.2g}" for end in marginal.span or ()]
    return Field(name, feature.name, title, {}, " to ".join(ends))


def _samples(study: Study, unit: str) -> list[Sample]:
    if study.measuring is None:
        return []
    samples = []
    for number, title in enumerate(SAMPLES):
        day = Field(f"taken{number}", study.measuring.time_column, f"Taken on {unit}", {})
        results = [
            Field(
                f"m{number}-{place}",
                value.name,
                value.title + (f" ({value.unit})" if value.unit else ""),
                {label: capitalized(label) for label in value.labels},
                f"{value.span[0]:g} to {value.span[1]:g}" if value.span else "",
            )
            for place, value in enumerate(study.measuring.values)
        ]
        samples.append(Sample(title, day, results))
    return samples


def _event_fields(bundle: Bundle) -> list[EventField]:
    learned = {event.name: event.implies for event in bundle.events}
    names = [event.name for event in bundle.study.intermediate_events]
    fields = []
    for place, event in enumerate(bundle.study.intermediate_events):
        implied = {*learned.get(event.name, ()), *IMPLIED.get(event.name, ())}
        implies = tuple(name for name in names if name in implied)
        usual = _usual_onsets(event.pace, bundle.study) if event.pace else None
        fields.append(EventField(f"had{place}", f"onset{place}", event.name, event.words, implies, usual))
    return fields


def _usual_onsets(pace: Pace, study: Study) -> tuple[float, float]:
    """The outermost quantiles, in whole days where the unit of time is known."""
    if not study.clock.day:
        return pace.times[0], pace.times[-1]
    return math.floor(pace.times[0] / study.clock.day), math.ceil(pace.times[-1] / study.clock.day)
