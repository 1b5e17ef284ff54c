"""The calculator's answers, for a person and for a program. Every number comes from `Bundle.answer`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from hct.arrays import Floats
from hct.bundle import Answers
from hct.cohort import Patients
from hct.cohort.parsing import Table
from hct.errors import InputError
from hct.report.charts import Axis, Chart, Series
from hct.report.words import capital, outcome_title, survivors
from hct.screening.varying import ASSOCIATION, unsupported
from job.predicting import Model
from job.serving.alike import Alike
from job.serving.form import FIRST, SECOND, FieldErrors, Form

MAX_PATIENTS = 1_000  # in one request
CURVE_POINTS = 40
SCENARIOS = ("This patient", "Second scenario")

PAGES = Environment(
    loader=ChoiceLoader([PackageLoader("job.serving", "pages"), PackageLoader("hct.report")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


@dataclass(frozen=True)
class _Row:
    what: str
    when: str
    percents: list[str]  # by scenario
    alike: str


class Calculator:
    def __init__(self, model: Model) -> None:
        self._model, self._bundle, self._study = model, model.bundle, model.bundle.study
        self._form, self._alike = Form(model.bundle), Alike(model)
        self._bundle.answer(self._form.read({}))  # so that the first answer loads no model

    def page(self) -> str:
        title = capital(self._study.outcome_name or "Risk of the event")
        return PAGES.get_template("calculator.html").render(form=self._form, title=title, bundle=self._bundle)

    def predictions(self, request: object) -> list[dict[str, Any]]:
        """The rows of `hct-job predict`."""
        rows = request.get("patients") if isinstance(request, dict) else None
        is_table = isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
        if not (isinstance(request, dict) and rows and is_table) or request.keys() - {"patients", "at"}:
            raise InputError('Send {"patients": [{"COLUMN": VALUE}]}, and optionally "at".')
        if len(rows) > MAX_PATIENTS or any(isinstance(value, dict | list) for row in rows for value in row.values()):
            raise InputError(f"Send at most {MAX_PATIENTS:,} patients, with a number, a text or null as each value.")
        if any(row.keys() != rows[0].keys() for row in rows):
            raise InputError("Give every patient the same columns, with null where a value is unknown.")
        patients = self._model.told(at=request.get("at")).read(
            Table.from_frame(pd.DataFrame(rows, dtype=object), "patients")
        )
        table = self._bundle.predict(patients).astype(object)
        return [
            {str(name): value for name, value in row.items()}
            for row in table.where(table.notna(), None).to_dict("records")
        ]

    def answer(self, entered: Mapping[str, str]) -> dict[str, Any]:
        """The result as HTML, and the messages for the fields."""
        try:
            patients = self._form.read(entered)
        except FieldErrors as errors:
            return {"html": "<p>Correct the marked fields.</p>", "errors": errors.messages}
        study, day = self._study, None if patients.day is None else float(patients.day[0])
        horizons = [one for one in study.horizons if one.time > (day or 0)]
        start = max(day or 0, np.nextafter(study.start, np.inf))
        end = min(1.5 * max(study.horizon_times, default=np.inf), np.nextafter(self._bundle.limit, 0))
        grid = np.linspace(start, max(start, end), CURVE_POINTS)
        answers = self._bundle.answer(patients, np.append([one.time for one in horizons], grid))
        shown, names = answers.shown_probabilities, SCENARIOS[: len(patients)]
        states = {0: capital(survivors(study))} | {
            cause: capital(study.cause_in_words(cause)) for cause in range(1, len(study.causes) + 1)
        }
        rows = []
        for state, what in states.items():
            for place, horizon in enumerate(horizons):
                percents = [_percent(value) for value in shown[:, state, place]]
                is_judged = answers.answered[0] and (state or not study.causes)
                cause = max(state, 1)
                alike = self._alike.observed(shown[0, cause, place], cause, horizon, day) if is_judged else None
                rows.append(_Row(what, study.time_in_words(horizon.time), percents, _alike_in_words(alike, not state)))
        charts = {what: shown[:, state] for state, what in states.items()}
        by_name = answers.outcomes()
        for outcome in study.outcomes[1:]:
            what, values = outcome_title(study, outcome), by_name[outcome.name]
            charts[what] = values
            for place, horizon in enumerate(horizons):
                rows.append(_Row(what, study.time_in_words(horizon.time), list(map(_percent, values[:, place])), ""))
        html = PAGES.get_template("answer.html").render(
            names=names,
            answered=answers.answered.any(),
            condition=self._condition(day),
            rows=rows,
            charts=[self._chart(what, grid, curves[:, len(horizons) :], names) for what, curves in charts.items()],
            cautions=self._cautions(answers, patients),
            association=ASSOCIATION * (len(patients) > 1),
            drivers=self._drivers(patients) if entered.get("explain") and answers.answered[0] else [],
            event=study.cause_in_words(1),
        )
        return {"html": html, "errors": self._refusals(answers)}

    def _condition(self, day: float | None) -> str:
        if day is None:
            return self._study.condition
        when = f"day {day / self._study.clock.day:.0f}" if self._study.clock.day else f"time {day:g}"
        return f"for a patient who is {self._study.for_cohort.at_risk_in_words} on {when}"

    def _chart(self, title: str, grid: Floats, curves: Floats, names: tuple[str, ...]) -> Chart:
        unit = self._study.time_unit
        series = [
            Series("line", grid, curve, name * (len(names) > 1), style)
            for style, (name, curve) in enumerate(zip(names, curves, strict=True))
            if not np.isnan(curve).any()
        ]
        across = Axis.of_time(
            grid[-1], f"{unit.capitalize()} from the transplant" if unit else "Time", unit == "months"
        )
        return Chart(title, across, Axis.over(0, 1, percent=True), series)

    def _cautions(self, answers: Answers, patients: Patients) -> list[str]:
        findings, recipe = list(answers.screening.reasons), self._bundle.recipe
        for marginal in recipe.profile.marginals if len(patients) > 1 else ():
            if not marginal.binned and patients.features[marginal.name].nunique() > 1:
                findings += unsupported(patients.columns, marginal.name, recipe.profile, recipe.gaps)
        return [
            f"{SCENARIOS[one.rows.argmax()]}: " * (not one.rows.all())
            + "No prediction. " * one.refuses
            + self._in_words(one.reason)
            for one in findings
            if one.rows.any()
        ]

    def _refusals(self, answers: Answers) -> dict[str, str]:
        return {
            f"{scenario}{place}": self._in_words(one.reason)
            for one in answers.screening.reasons
            for place, field in enumerate(self._form.fields)
            if one.refuses and one.reason.startswith(f"{field.column} ")
            for scenario, applies in zip((FIRST, SECOND), one.rows, strict=False)
            if applies
        }

    def _in_words(self, reason: str) -> str:
        field = next((one for one in self._form.fields if reason.startswith(f"{one.column} ")), None)
        return field.title + reason.removeprefix(field.column) if field else reason

    def _drivers(self, patients: Patients) -> list[tuple[str, str, str]]:
        first = patients.take(slice(1))
        row = self._bundle.drivers(self._bundle.answer(first, ()), first).iloc[0]
        titles = {one.name: capital(one.words) for one in self._study.history} | {
            one.column: one.title for one in self._form.fields
        }
        names = [name for name in row.index if name.removeprefix("driver_").isdigit() and row[f"{name}_effect"]]
        return [
            (titles[row[name]], row[f"{name}_value"], "raises" if row[f"{name}_effect"] > 0 else "lowers")
            for name in names
        ]


def _percent(value: float) -> str:
    """No model is certain."""
    if np.isnan(value):
        return "none"
    return "under 1%" if value < 0.005 else "over 99%" if value >= 0.995 else f"{value:.0%}"


def _alike_in_words(alike: tuple[str, Any] | None, is_free: bool) -> str:
    if alike is None:
        return ""
    patients, risk = alike
    value, low, high = (1 - risk.value, 1 - risk.high, 1 - risk.low) if is_free else (risk.value, risk.low, risk.high)
    return f"{value:.0%} ({low:.0%} to {high:.0%}) of {patients}"
