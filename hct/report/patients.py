"""Who the patients are: the way from the table's rows to the cohort, and their characteristics."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hct.cohort import Feature
from hct.cohort.patients import Step
from hct.report.characteristics import Columns, in_brief, median_follow_up, table_one, years_covered
from hct.report.layout import Part, sentences
from hct.report.performance import event_counts
from hct.report.privacy import SMALLEST, Count, count, total_of
from hct.report.tables import Column, Row, Table, text_cell
from hct.report.views import MAX_GROUPS, View
from hct.report.words import listed

MAX_FEATURES = 100  # in Table 1
BRIEF_FEATURES = 4  # on the first screen

# What a reader first asks of a cohort, as the start of a column's name or description.
_TELLING = re.compile(
    r"(?i)age(?!nt)|(patient |recipient )?(age\b|sex$|gender$)|(prim(ary)?.)?disease(.?(hct|gr?p|group|type))?$"
)


@dataclass(frozen=True)
class Flow:
    """The steps that left rows out, each with its count as shown. The rows at the start follow by addition."""

    start: str
    steps: Sequence[tuple[str, Count]]
    patients: Count

    @property
    def rows(self) -> Count:
        return self.patients + total_of(removed for _, removed in self.steps)


def flow_of(view: View) -> Flow:
    return _flow("Rows in the table", view, view.cohort.flow[1:])


def flows_of(training: View, external: View) -> tuple[Flow, Flow]:
    """Of patients held back from the training table, both flows show the same count, so subtraction tells nothing."""
    own, other = training.cohort.flow, external.cohort.flow
    split = next((at for at, (one, two) in enumerate(zip(own, other, strict=False)) if one != two), 0)
    if not (training.study.test_where and split):
        return flow_of(training), flow_of(external)
    held_back, whole = _flow("Rows held back", external, other[split + 1 :]), flow_of(training)
    steps = list(whole.steps)
    steps[split - 1] = (own[split].reason, held_back.rows)
    return Flow(whole.start, steps, whole.patients), held_back


def characteristics_of(view: View, ranked: Sequence[str]) -> Table:
    """Table 1, with the first features of `ranked` in the study's order, and the established scores."""
    study, chosen = view.study, set(ranked[:MAX_FEATURES]) - {view.study.group_column}
    features = [feature for feature in study.features if feature.name in chosen]
    names = {feature.name for feature in features}
    features += [score for score in study.established if score.name in set(view.cohort.established) - names]
    groups = view.charted_groups
    others = [one.subset for one in view.groups.values() if not any(one is shown for shown in groups)]
    columns = Columns(view.everyone.subset, [one.subset for one in groups], others)
    return table_one(view.cohort, columns, features, f"{view.prefix}cohort")


def patient_parts(views: Sequence[View], flow: Flow, table: Table) -> list[Part]:
    view, study = views[0], views[0].study
    rows = [Row(flow.start, [text_cell(flow.rows)])]
    rows += [Row(f"Left out: {reason[0].lower()}{reason[1:]}", [text_cell(size)]) for reason, size in flow.steps]
    rows.append(Row("Patients in the cohort", [text_cell(flow.patients)], total=True))
    rows += [Row(f"Events among them: {one.event}", [text_cell(event_counts(one, [])[0])]) for one in views]
    steps = Table(f"{view.prefix}flow", Column("Step", ("step",)), [Column("Rows", ("rows",))], rows, has_notes=False)
    lead = sentences(
        bool(view.groups) and f"Groups are those of “{study.group_title}”.",
        "Percentages are of all the patients in a column. Median follow-up is by reverse Kaplan-Meier.",
        len(study.features) > MAX_FEATURES and f"Only {MAX_FEATURES} of the {len(study.features)} features are shown.",
        len(view.charted_groups) == MAX_GROUPS < len(view.groups)
        and f"Only the {MAX_GROUPS} largest groups get columns and charts.",
        suspects_in_words(view),
    )
    note = "No patient is left out of training for a missing feature. Missing values have a row wherever there are any."
    return [
        Part("From the table's rows to the cohort", tables=[steps]),
        Part("Characteristics" if view.prefix else "Table 1. Characteristics", lead, tables=[table], note=note),
    ]


def patients_in_words(views: Sequence[View]) -> str:
    """How many, when, and what happened to them."""
    view, study = views[0], views[0].study
    years = None if view.cohort.years is None else years_covered(view.cohort.years)
    events = listed([f"{one.event} in {event_counts(one, [])[0]}" for one in views], 6)
    follow_up = median_follow_up(view.cohort.outcomes)
    return sentences(
        f"{view.everyone.subset.size} patients{f', transplanted in {years}' if years else ''}, with {events}.",
        follow_up and f"Median follow-up: {follow_up} {study.time_unit or ''}".removesuffix(" ") + ".",
    )


def characteristics_in_words(view: View, table: Table, ranked: Sequence[str]) -> str:
    """Age, sex and disease where names or descriptions show them, then the first of `ranked`, and the largest group."""
    place = {name: at for at, name in enumerate(ranked)}

    def order(feature: Feature) -> tuple[bool, bool, int]:
        is_year = feature.name.lower().startswith("year")  # the years are given already
        return not any(map(_TELLING.match, (feature.name, feature.title))), is_year, place[feature.name]

    found = (in_brief(view.cohort, one, table) for one in sorted(view.study.features, key=order)[: 2 * BRIEF_FEATURES])
    facts = [fact for fact in found if fact][:BRIEF_FEATURES]
    largest = max(view.groups.values(), key=lambda course: len(course.outcomes), default=None)
    if largest and len(largest.outcomes) >= SMALLEST:
        facts.append(f"Largest group: {largest.subset.name} ({largest.subset.size})")
    return sentences(*(f"{fact}." for fact in facts))


def suspects_in_words(view: View) -> str | None:
    columns: dict[str, list[str]] = {}
    for one in view.cohort.suspect_codes:
        columns.setdefault(one.code, []).append(one.column)
    if not columns:
        return None
    found = "; ".join(f"{code} in {listed(names, 12)}" for code, names in columns.items())
    return (
        "Some values look like codes for unknown, but were not declared as such, so the model took them as they are: "
        f"{found}. If they do mean unknown, declare them or give the data dictionary, and train again."
    )


def _flow(start: str, view: View, steps: Sequence[Step]) -> Flow:
    removed = [(step.reason, step.removed) for step in steps]
    removed += [("The model has no answer for them", view.validation.unanswered)]
    return Flow(start, [(reason, count(rows)) for reason, rows in removed if rows], view.everyone.subset.size)
