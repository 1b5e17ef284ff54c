"""Who the patients are: in a sentence, and on the way from the table's rows to the cohort."""

import re

from hct.report.characteristics import is_continuous, quartiles, years_covered
from hct.report.layout import sentences
from hct.report.tables import Column, Row, Table, count_cell
from hct.report.views import View
from hct.report.words import listed, number

_DISEASE = re.compile(r"(?i)(primary |prim_)?(disease|diagnosis)(_?(gp|grp|group|hct)| type| group| at \w+)?")
_AGE = re.compile(r"(?i)(patient |recipient )?age(_at_hct| at \w+)?\W*(years|yrs)?\W*")


def patients_in_words(view: View) -> str:
    cohort, study, rule = view.cohort, view.study, view.rule
    years = cohort.years is not None and years_covered(view, cohort.years)
    return sentences(
        f"{'About ' * (not rule.exact and rule.shows(len(cohort)))}{rule.in_words(len(cohort))} patients"
        f"{f', transplanted {years}' if years else ''}{''.join(f', {one}' for one in _traits(view))}.",
        bool(study.where) and f"Selected by: {listed([study.in_words(one) for one in study.where])}.",
    )


def suspects_in_words(view: View) -> str | None:
    if not (codes := view.cohort.suspect_codes):
        return None
    found = listed([f"{one.code} in “{one.column}”" for one in codes], 3)
    return f"Values that may mean unknown were read as they stand: {found}."


def flow_table(view: View) -> Table:
    def row(name: str, rows: int, total: bool = False) -> Row:
        return Row(name, [count_cell(view.rule, rows)], total=total)

    flow, validation, rows = view.cohort.flow, view.validation, []
    rows += [row(step.reason, step.remaining) for step in flow[:1]]
    rows += [row(f"Left out: {_in_words(view, step.reason)}", step.removed) for step in flow[1:] if step.removed]
    rows += [row("Left out: the model has no answer for them", validation.unanswered)] * bool(validation.unanswered)
    rows.append(row("Patients", len(view.cohort), total=True))
    rows += [row("Of them, copies of another row", view.cohort.copies)] * bool(view.cohort.copies)
    rows += [row(f"Events not counted: {_in_words(view, step.reason)}", step.events) for step in flow if step.events]
    return Table(f"{view.prefix}flow", Column("Step", ("step",)), [Column("Rows", ("rows",))], rows, has_notes=False)


def _in_words(view: View, reason: str) -> str:
    for condition in (*view.study.where, *view.study.test_where):
        reason = reason.replace(condition, f"“{view.study.in_words(condition)}”")
    return reason[0].lower() + reason[1:]


def _traits(view: View) -> list[str]:
    """The median age, and the commonest diseases if they have names."""
    traits: dict[str, str] = {}
    for feature in view.study.features:
        column, names = view.cohort.patients.features[feature.name], (feature.name, feature.description)
        if any(map(_AGE.fullmatch, names)) and is_continuous(feature, column):
            median = quartiles(view, column.dropna().to_numpy())[:1]
            traits |= {"age": f"median age {median[0]}"} if median else {}
        elif any(map(_DISEASE.fullmatch, names)):
            top = column.value_counts().head(2)
            shares = [
                f"{name} ({number(float(view.rule.share(count / len(column), len(column))), '%')})"
                for value, count in zip(top.index, top, strict=True)
                if view.rule.shows(count) and any(map(str.isalpha, name := feature.in_words(value)))
            ]
            traits |= {"disease": f"most often with {' or '.join(shares)}"} if shares else {}
    return list(traits.values())
