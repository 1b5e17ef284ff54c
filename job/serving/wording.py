"""What the page says of an entry: what it assumes, what was changed, and what is doubtful."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from hct.arrays import Bools
from hct.screening.cautions import Concern, Finding
from job.serving.about import selection_in_words
from job.serving.entries import NOT_SO_FAR, Entry, Scenario
from job.serving.form import SECOND, EventField, Field, Form
from job.serving.skipping import Skipped
from job.serving.states import free_in_words

NOT_KNOWN = "not known"

# In place of the findings' own reasons, which are for someone who has the table and the command line.
_CAUTIONS = {
    Concern.RARE: "{title}: few of the model's patients had this value, so the figures are less sure.",
    Concern.UNLEARNED: "{title}: the model has not learned this value.",
    Concern.IMPOSSIBLE: "{title}: this value is impossible. Check the number and its unit.",
    Concern.FAR: "{title}: this is far from the model's patients, who had {span}. Check the number and its unit.",
    Concern.BEYOND: "{title}: the model's patients had {span}, so it counts as the nearest value that they had.",
    Concern.BETWEEN: "{title}: none of the model's patients had this value, so it counts as the nearest that they had.",
    Concern.OUTSIDE_COHORT: "This patient is not like the model's, who were selected by: {selection}.",
    Concern.RARE_PAIR: "Hardly any of the model's patients had these two values together: “{title}” and “{other}”.",
    Concern.UNCHECKED_PAIRS: "{title}: the model does not record whether patients like this one had this value.",
}


@dataclass(frozen=True)
class Change:
    name: str  # of the second scenario's field
    title: str
    first: str
    second: str


def heading(form: Form, entry: Entry) -> str:
    study = form.study
    if entry.day is not None:
        return f"For a patient who is {free_in_words(study.for_cohort)} {form.day_in_words(entry.day)}"
    if study.start:
        return f"For a patient who is {free_in_words(study.for_cohort)} at {study.time_in_words(study.start)}"
    return "For a patient on the day of the transplant"


def history(form: Form, entry: Entry) -> list[tuple[str, str]]:
    """The events that the first scenario assumes: those that have come, those that have not, and the others."""
    if entry.day is None:
        return []
    onsets = entry.first.onsets
    came = [event for event in form.events if onsets.get(event.event, NOT_SO_FAR) != NOT_SO_FAR]
    came.sort(key=lambda event: onsets[event.event])
    absent = {name for name, onset in onsets.items() if onset == NOT_SO_FAR}
    absent |= {event.event for event in form.events if absent.intersection(event.implies)}
    implied = {name for event in came for name in event.implies}
    kinds = {
        "Has had": [f"{event.words} {form.day_in_words(onsets[event.event])}" for event in came],
        "Has not had": [event.words for event in form.events if event.event in absent],
        "Not known, so averaged over yes and no": [
            event.words for event in form.events if event.event not in {*onsets, *absent, *implied}
        ],
    }
    return [(kind, "; ".join(events)) for kind, events in kinds.items() if events]


def inputs(form: Form, scenario: Scenario) -> dict[str, tuple[str, str]]:
    """The title and the value of all that is known, by column or event."""
    values = {
        field.column: (field.title, _value(field, scenario)) for field in form.fields if field.column in scenario.values
    }
    events = {
        field.event: (field.title, _onset(form, field, scenario))
        for field in form.events
        if field.event in scenario.onsets
    }
    results: dict[str, tuple[str, str]] = {}
    for sample in reversed(scenario.filled(form.samples)):
        results |= {
            field.column: (field.title, _result(field, scenario))
            for field in sample.results
            if field.name in scenario.results
        }
    return values | events | results


def samples(form: Form, entry: Entry) -> list[tuple[str, str]]:
    """The first scenario's: when each was taken, and its results."""
    found = []
    for sample in entry.first.filled(form.samples):
        day = entry.first.day_of(sample, entry.day or form.first_day)
        results = (
            f"{field.title} {_result(field, entry.first)}"
            for field in sample.results
            if field.name in entry.first.results
        )
        found.append((f"Measured {form.day_in_words(day)}", "; ".join(results)))
    return found


def unmeasured(form: Form, scenario: Scenario) -> list[str]:
    """The titles of the values without any result."""
    known = inputs(form, replace(scenario, values={}, onsets={}))
    return [field.title for sample in form.samples[:1] for field in sample.results if field.column not in known]


def averaged(form: Form, entry: Entry, skipped: Skipped) -> list[str]:
    """The titles of the first scenario's fields that are averaged over."""
    left_blank = {column for column, rows in skipped.inapplicable.items() if rows[0]}
    return [field.title for field in form.fields if field.column not in {*entry.first.values, *left_blank}]


def inapplicable(form: Form, skipped: Skipped) -> list[str]:
    """A sentence for each skipped field that stays blank."""
    return [
        f"{_whose(rows)}{field.title}: left blank, as it was for the model's patients of this kind."
        for field in form.fields
        if (rows := skipped.inapplicable.get(field.column)) is not None and rows.any()
    ]


def changes(form: Form, entry: Entry) -> list[Change]:
    first = entry.first
    second = entry.scenarios[-1]
    found = [
        Change(SECOND + field.name, field.title, _value(field, first), _value(field, second)) for field in form.fields
    ]
    for event in form.events:
        found.append(Change(SECOND + event.name, event.title, _onset(form, event, first), _onset(form, event, second)))
    titles = form.titles
    for field in (field for sample in form.samples for field in sample.fields):
        found.append(Change(SECOND + field.name, titles[field.name], _result(field, first), _result(field, second)))
    return [change for change in found if change.first != change.second]


def cautions(form: Form, findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(_whose(finding.rows) + _reason(form, finding) for finding in findings))


def refusals(form: Form, entry: Entry, findings: Iterable[Finding]) -> Iterator[tuple[str, str]]:
    """The messages that stand at the fields, by their names."""
    for finding in (finding for finding in findings if finding.refuses):
        for field in (field for field in form.fields if field.column in finding.columns):
            for scenario in finding.rows.nonzero()[0]:
                yield entry.name_of(field, int(scenario)), _reason(form, finding)


def errors_in_words(form: Form, messages: Mapping[str, str]) -> list[str]:
    """A field may be folded away, or off the screen, so the answer names it."""
    titles = form.titles
    found = []
    for name, message in messages.items():
        whose = "Second scenario. " if name.startswith(SECOND) else ""
        title = titles.get(name.removeprefix(SECOND), "")
        found.append(f"{whose}{title}: {message}" if title else message)
    return found


def _whose(rows: Bools) -> str:
    if rows.all():
        return ""
    return "Second scenario. " if rows[-1] else "First scenario. "


def _reason(form: Form, finding: Finding) -> str:
    if finding.concern is None:
        return finding.reason
    fields = [field for column in finding.columns for field in form.fields if field.column == column]
    about = {"title": fields[0].title, "span": fields[0].span, "other": fields[-1].title} if fields else {}
    return _CAUTIONS[finding.concern].format(selection=selection_in_words(form.study), **about)


def _value(field: Field, scenario: Scenario) -> str:
    text = scenario.values.get(field.column)
    return NOT_KNOWN if text is None else field.choices.get(text, text)


def _result(field: Field, scenario: Scenario) -> str:
    text = scenario.results.get(field.name)
    return NOT_KNOWN if text is None else field.choices.get(text, text)


def _onset(form: Form, field: EventField, scenario: Scenario) -> str:
    onset = scenario.onsets.get(field.event)
    if onset is None:
        return NOT_KNOWN
    return "not so far" if onset == NOT_SO_FAR else form.day_in_words(onset)
