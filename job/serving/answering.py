"""The calculator's answers, for a person and for a program."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from hct.cohort import Patients
from hct.cohort.horizons import DEFAULT_HORIZONS, horizon_of
from hct.errors import InputError
from hct.inspection.explain import DRIVERS
from hct.report.words import capital
from hct.screening.cautions import Finding
from hct.screening.varying import unsupported
from job.predicting import Model, has_later_measurements
from job.serving import wording
from job.serving.about import about
from job.serving.chart import stack_of
from job.serving.entries import NOT_SO_FAR, Entry, FieldErrors, patients_of, read_entry
from job.serving.form import SECOND, Form, horizon_in_words
from job.serving.requests import read_request
from job.serving.skipping import answer_skipping, effects_skipping
from job.serving.states import prognosis_of

CURVE_POINTS = 60
LATER_HORIZONS = 3

PAGES = Environment(
    loader=PackageLoader("job.serving", "pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)


@dataclass(frozen=True)
class Reply:
    """To the page's script."""

    html: str
    errors: dict[str, str] = field(default_factory=dict)  # by the name of the field
    changed: list[str] = field(default_factory=list)  # the names of the second scenario's fields that differ


class Calculator:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._bundle = model.bundle
        self._study = model.bundle.study
        self.about = about(model)
        self.form = Form(model.bundle, self.about.ranking)
        self.answer({})  # so that the first answer loads no model

    def page(self) -> str:
        return PAGES.get_template("calculator.html").render(
            form=self.form, about=self.about, study=self._study, synthetic=self._bundle.synthetic, second=SECOND
        )

    def predictions(self, request: object) -> list[dict[str, Any]]:
        """The rows of `hct-job predict`."""
        rows, at = read_request(request, self._study)
        patients = self._model.told(at=at).read(rows)
        if has_later_measurements(patients, self._study):
            raise InputError('Measurements after the start need the day of the prediction. Give it as "at".')
        table = self._bundle.predict(patients).astype(object)
        return [
            {str(name): value for name, value in row.items()}
            for row in table.where(table.notna(), None).to_dict("records")
        ]

    def answer(self, entered: Mapping[str, str]) -> Reply:
        form = self.form
        try:
            entry = read_entry(form, entered)
            patients = patients_of(form, entry)
        except FieldErrors as errors:
            return _refusal(wording.errors_in_words(form, errors.messages), errors.messages)
        marks = self._marks(entry)
        horizons = [time for time, _ in marks[1:]]
        times = np.union1d(np.linspace(marks[0][0], horizons[-1], CURVE_POINTS), horizons)
        answers = answer_skipping(self._bundle, patients, times)
        findings = answers.screening.reasons
        if not answers.answered.all():
            reasons = wording.cautions(form, (finding for finding in findings if finding.refuses))
            return _refusal(reasons, dict(wording.refusals(form, entry, findings)))
        prognosis = prognosis_of(self._study, answers.forecast)
        changes = wording.changes(form, entry)
        html = PAGES.get_template("answer.html").render(
            heading=wording.heading(form, entry),
            history=wording.history(form, entry),
            changes=changes,
            cautions=wording.cautions(form, (*findings, *self._unsupported(entry, patients))),
            prognosis=prognosis,
            stacks=[stack_of(prognosis.states, row, times, marks) for row in range(len(patients))],
            horizons=[(words, int(times.searchsorted(time))) for time, words in marks[1:]],
            inputs=wording.inputs(form, replace(entry.first, onsets={}, results={})).values(),
            samples=wording.samples(form, entry),
            unmeasured=wording.unmeasured(form, entry.first),
            skipped=[field.title for field in form.fields if field.column not in entry.first.values],
        )
        return Reply(html, changed=[change.name for change in changes])

    def drivers(self, entered: Mapping[str, str]) -> Reply:
        """Of the first scenario. They take longer than the answer, so the page asks for them after it."""
        try:
            entry = read_entry(self.form, entered)
            patient = patients_of(self.form, entry).take(slice(1))
        except FieldErrors:
            return Reply("")
        came = [event for event, onset in entry.first.onsets.items() if onset != NOT_SO_FAR]
        effects = effects_skipping(self._bundle, patient, came)
        largest = sorted(filter(effects.get, effects), key=lambda name: -abs(effects[name]))[:DRIVERS]
        inputs = wording.inputs(self.form, entry.first)
        drivers = [(*inputs[name], effects[name] > 0) for name in largest]
        page = PAGES.get_template("drivers.html")
        return Reply(page.render(drivers=drivers, study=self._study, compared=len(entry.scenarios) > 1))

    def _marks(self, entry: Entry) -> list[tuple[float, str]]:
        """Today and each horizon after it, as a time and in words. Past the run's own horizons, later ones serve."""
        study = self._study
        form = self.form
        limit = self._bundle.limit
        today = max((entry.day or 0) * form.day_length, float(np.nextafter(study.start, np.inf)))
        start = study.time_in_words(study.start) if study.start else "Transplant"
        marks = [(today, start if entry.day is None else f"{capital(form.unit)} {entry.day:g}")]
        stated = [(horizon.time, horizon_in_words(study, horizon.time)) for horizon in study.horizons]
        months = DEFAULT_HORIZONS if study.time_unit else ()
        usual = [(horizon_of(f"{month:g}m", study.time_unit).time, f"{month:g} months") for month in months]
        for horizons, most in ((stated, len(stated)), (usual, LATER_HORIZONS)):
            if ahead := [
                (time, words) for time, words in horizons if study.clock.is_after(time, today) and time < limit
            ]:
                return marks + ahead[:most]
        last = float(np.nextafter(limit, 0))
        count = round(last / form.day_length, 0 if study.time_unit else 2)
        return [*marks, (last, f"{capital(form.unit)} {count:g}")]

    def _unsupported(self, entry: Entry, patients: Patients) -> Iterator[Finding]:
        """Where a comparison rests on patients whom the model has hardly seen. A skipped field gives no such sign."""
        profile = self._bundle.profile
        gaps = self._bundle.recipe.gaps
        for marginal in profile.marginals:
            if marginal.binned or len({scenario.values.get(marginal.name) for scenario in entry.scenarios}) == 1:
                continue
            for finding in unsupported(patients.columns, marginal.name, profile, gaps):
                rows = finding.rows & [scenario.values.keys() >= set(finding.columns) for scenario in entry.scenarios]
                if rows.any():
                    yield replace(finding, rows=rows)


def _refusal(reasons: list[str], errors: dict[str, str]) -> Reply:
    return Reply(PAGES.get_template("refusal.html").render(reasons=reasons), errors)
