"""The whole course: every outcome in one table, the states over time, and what each event does to the prognosis."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hct.cohort import Study
from hct.cohort.history import DEATH
from hct.cohort.spelling import capitalized
from hct.cohort.study import Outcome
from hct.inspection.events import EventEffect
from hct.report.charts import Axis, Chart, Series
from hct.report.layout import Part
from hct.report.tables import WITHHELD, Column, Row, Table, count_cell, estimate_cell, estimate_column, number_cell
from hct.report.views import View
from hct.report.words import outcome_title, start_in_words
from hct.results import OnDay


def course_parts(view: View, days: Sequence[OnDay], outside: Sequence[OnDay] = ()) -> list[Part]:
    """The short section, at the main horizon and of the external validation if there is one. For several outcomes."""
    if not view.study.outcomes or view.horizon is None:
        return []
    rows = _rows(view.study, (outside or days)[0], view.horizon, "External validation" if outside else "")
    table = Table("", Column(f"At {view.when(view.horizon)}"), _COLUMNS, rows)
    lead = (
        "One model gives every outcome, so they agree for each patient. An outcome that includes every death is the "
        "chance of being free of it, and any other is a cumulative incidence."
    )
    return [Part(lead=lead, charts=_states_chart(view, days[0]), tables=[table])]


def course_details(view: View, days: Sequence[OnDay]) -> list[Part]:
    """Every outcome at every horizon, predicted on each day."""
    parts = []
    for day in days if view.study.outcomes else ():
        when = view.when(day.day.time) if day.day else start_in_words(view.study)
        tables = [
            Table(
                f"{view.prefix}all_outcomes",
                Column(f"At {view.when(horizon.time)}", ("outcome",)),
                _COLUMNS,
                rows,
                context=(("landmark", day.day.name if day.day else "0"), ("horizon", horizon.name)),
            )
            for horizon in view.study.horizons
            if (rows := _rows(view.study, day, horizon.time))
        ]
        parts.append(Part(view.placed(f"Predicted at {when}"), tables=tables))
    return [part for part in parts if part.tables]


def event_parts(view: View, effects: Sequence[EventEffect]) -> list[Part]:
    if not effects:
        return []
    study = view.study
    day = view.when(effects[0].day)
    horizon = view.when(effects[0].horizon)
    words = {event.name: event.words for event in study.history}
    has_survival = any(outcome.events == study.endings for outcome in study.outcomes)
    free = "alive" if has_survival else study.at_risk_in_words
    rows = [
        Row(
            capitalized(words[effect.name]),
            [
                count_cell(view.rule, effect.patients),
                number_cell(effect.with_event, view.percent),
                number_cell(effect.without_event, view.percent),
            ],
        )
        for effect in effects
    ]
    columns = (
        Column("Patients", ("patients",)),
        Column(f"{capitalized(free)}, as they are", ("with",)),
        Column(f"{capitalized(free)}, without the event", ("without",)),
    )
    lead = (
        f"For the patients who had had each event by {day}: the predicted chance of being {free} at {horizon}, "
        "and that of the same patients without the event. These are associations, and not effects of prevention."
    )
    return [
        Part(
            "What each event does to the prognosis",
            lead,
            tables=[Table("events", Column("Event", ("event",)), columns, rows)],
        )
    ]


_COLUMNS = (
    Column("Patients", ("patients",)),
    estimate_column("Observed", "observed"),
    Column("Predicted", ("predicted",)),
    estimate_column("Concordance", "concordance"),
    estimate_column("Gain over Cox", "gain"),
)


def _rows(study: Study, day: OnDay, horizon: float, under: str = "") -> list[Row]:
    rows = []
    for outcome in study.outcomes:
        if (validation := day.outcomes.get(outcome.name)) is None or horizon not in validation.horizons:
            continue
        view = View(validation, 1)
        overall = view.evaluation.overall
        over_cox = view.evaluation.gain_over_cox
        observed = view.observed(view.everyone, horizon)
        predicted = float(view.risk(horizon).mean())
        if outcome.is_survival:
            observed = observed and observed.complement
            predicted = 1 - predicted
        cox = validation.scores[0].cox if validation.scores else None
        gain = over_cox.concordance if over_cox else None
        if cox:
            gain = cox.concordance_gain
        concordance = view.concordance(overall)
        cells = [
            count_cell(view.rule, overall.patients),
            estimate_cell(observed, view.percent, WITHHELD),
            number_cell(predicted if view.rule.shows(overall.patients) else None, view.percent, WITHHELD),
            estimate_cell(concordance, ".2f", WITHHELD),
            estimate_cell(concordance and gain, "+.3f"),
        ]
        rows.append(Row(outcome_title(study, outcome), cells, (outcome.name,), under))
    return rows


def _states_chart(view: View, day: OnDay) -> list[Chart]:
    """The bands lie between the outcomes that include death, as far as each of those includes the one before it."""
    study = view.study
    chain = list[Outcome]()
    for outcome in sorted(
        (outcome for outcome in study.outcomes if outcome.is_survival), key=lambda outcome: len(outcome.events)
    ):
        if not chain or set(outcome.events) > set(chain[-1].events):
            chain.append(outcome)
    if not chain or not len(day.grid):
        return []
    words = {event.name: event.words for event in study.history}

    def either(events: Sequence[str], without: Sequence[str] = (DEATH,)) -> str:
        return " or ".join(words[name] for name in events if name not in without)

    chain.reverse()
    widest = chain[0]
    first = f"Alive without {either(widest.events)}" if len(widest.events) > 1 else "Alive"
    tops = {first: day.mean_curves[widest.name]}
    for wider, narrower in pairwise(chain):
        rest = f", without {either(narrower.events)}" if len(narrower.events) > 1 else ""
        tops[f"Alive after {either(wider.events, narrower.events)}{rest}"] = day.mean_curves[narrower.name]
    last = capitalized(either(chain[-1].events, ())) if len(chain[-1].events) > 1 else "Dead"
    without = next((outcome for outcome in study.outcomes if outcome.outcome == (DEATH,) and outcome.competing), None)
    if without and len(chain[-1].events) == 1:
        tops[f"Dead after {either(without.competing)}"] = 1 - day.mean_curves[without.name]
        last = f"Dead without {either(without.competing)}"
    tops[last] = np.ones(len(day.grid))
    bottoms = [np.zeros(len(day.grid)), *tops.values()]
    series = [
        Series("band", np.append(day.grid, day.grid[::-1]), np.append(top, bottom[::-1]), label, style)
        for style, ((label, top), bottom) in enumerate(zip(tops.items(), bottoms, strict=False))
    ]
    unit = study.time_unit
    across = Axis.of_time(
        day.grid[-1], f"{unit.capitalize()} from the transplant" if unit else "Time", unit == "months"
    )
    return [
        Chart(
            "The patients' predicted states over time",
            across,
            Axis.over(0, 1, "Share of the patients", percent=True),
            series,
        )
    ]
