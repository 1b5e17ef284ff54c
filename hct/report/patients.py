"""Who the patients are: in a sentence, and on the way from the table's rows to the cohort."""

import pandas as pd

from hct.cohort import Feature, Study
from hct.cohort.conventions import COMPETITION_ROWS, KNOWN_FEATURES, TIME_COLUMN, trait
from hct.report.characteristics import FEW_VALUES, quartiles, years_covered
from hct.report.layout import sentences
from hct.report.tables import Column, Row, Table, count_cell
from hct.report.views import View
from hct.report.words import listed, number


def patients_in_words(view: View) -> str:
    cohort = view.cohort
    study = view.study
    rule = view.rule
    count = rule.in_words(len(cohort))
    count = f"About {count}" if rule.shows(len(cohort)) and not rule.exact else count
    kind = "patients"
    if cohort.synthetic:
        kind = "synthetic patients"
    elif is_competition(view.study, rows_in_table(view)):
        kind = "generated patients"
    description = study.description.strip()
    return sentences(
        description and (f"{description}." if description[-1].isalnum() else description),
        ", ".join([f"{count} {kind}", *_traits(view)]) + ".",
        bool(study.where) and f"Selected by: {listed([study.in_words(condition) for condition in study.where])}.",
    )


def rows_in_table(view: View) -> int:
    return view.cohort.flow[0].remaining if view.cohort.flow else len(view.cohort)


def is_competition(study: Study, rows: int) -> bool:
    """Whether the table has the columns and the size of the competition's."""
    has_columns = study.time_column == TIME_COLUMN and all(feature.name in KNOWN_FEATURES for feature in study.features)
    return has_columns and rows == COMPETITION_ROWS


def suspects_in_words(view: View) -> str | None:
    if not (codes := view.cohort.suspect_codes):
        return None
    found = listed([f"{suspect.code} in “{suspect.column}”" for suspect in codes], 3)
    return f"Values that may mean unknown were read as they stand: {found}."


def flow_table(view: View) -> Table:
    def row(name: str, rows: int, total: bool = False) -> Row:
        return Row(name, [count_cell(view.rule, rows)], total=total)

    flow = view.cohort.flow
    validation = view.validation
    rows = []
    rows += [row(step.reason, step.remaining) for step in flow[:1]]
    rows += [row(f"Left out: {_in_words(view, step.reason)}", step.removed) for step in flow[1:] if step.removed]
    if validation.unanswered:
        rows.append(row("Left out: the model has no answer for them", validation.unanswered))
    rows.append(row("Patients", len(view.cohort), total=True))
    if view.cohort.copies:
        rows.append(row("Of them, copies of another row", view.cohort.copies))
    rows += [row(f"Events not counted: {_in_words(view, step.reason)}", step.events) for step in flow if step.events]
    return Table(f"{view.prefix}flow", Column("Step", ("step",)), [Column("Rows", ("rows",))], rows, has_notes=False)


def _in_words(view: View, reason: str) -> str:
    for condition in (*view.study.where, *view.study.test_where):
        reason = reason.replace(condition, f"“{view.study.in_words(condition)}”")
    return reason[0].lower() + reason[1:]


def _traits(view: View) -> list[str]:
    """The years, the age and the diseases, each from the first column that tells it in words."""
    cohort = view.cohort
    traits = dict.fromkeys(("period", "age", "disease"), "")
    if cohort.years is not None and (years := years_covered(view, cohort.years)):
        traits["period"] = f"transplanted {years}"
    # A number says more than its bands.
    for feature in sorted(view.study.features, key=lambda feature: feature.kind != "number"):
        kind = trait(feature.name, feature.description)
        column = cohort.patients.features[feature.name]
        if kind is None or traits[kind]:
            continue
        if kind == "age" and feature.kind == "number" and not feature.labels and column.nunique() > FEW_VALUES:
            median = quartiles(view, column.dropna().to_numpy())[:1]
            traits[kind] = f"median age {median[0]}" if median else ""
        elif commonest := _commonest(view, feature, column):
            opening = {"period": "most often transplanted", "age": "most often aged", "disease": "most often with"}
            traits[kind] = f"{opening[kind]} {commonest}"
    return list(filter(None, traits.values()))


def _commonest(view: View, feature: Feature, column: pd.Series) -> str:
    """The two commonest levels with their shares. A bare code would tell nothing."""
    counts = column.value_counts()
    found = []
    for value, count in zip(counts.index[:2], counts.tolist(), strict=False):
        name = feature.in_words(value)
        share = view.rule.risk(count / len(column), count, len(column))
        if view.rule.shows(count) and not name.replace(".", "").lstrip("-").isdigit():
            has_share = share is not None and view.rule.shows_shares(counts.tolist(), len(column))
            found.append(f"{name} ({number(share or 0, view.percent)})" if has_share else name)
    return " or ".join(found)
