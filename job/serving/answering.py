"""The calculator's answers, for a person and for a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from hct.errors import InputError
from hct.inspection.explain import DRIVERS
from job.predicting import Model, has_later_measurements
from job.serving import wording
from job.serving.about import about
from job.serving.chart import stack_of
from job.serving.doubts import rare_values, unusual_onsets
from job.serving.entries import NOT_KNOWN, NOT_SO_FAR, FieldErrors, patients_of, read_entry
from job.serving.form import SECOND, Form
from job.serving.horizons import marks_of
from job.serving.relations import relations_of
from job.serving.requests import read_request
from job.serving.skipping import answer_skipping, effects_skipping, skipped_of
from job.serving.states import prognosis_of

CURVE_POINTS = 60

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
        self._relations = relations_of(model.bundle.profile, model.bundle.recipe.gaps)
        self.about = about(model)
        self.form = Form(model.bundle, self.about.ranking)
        self.answer({})  # so that the first answer loads no model

    def page(self) -> str:
        return PAGES.get_template("calculator.html").render(
            form=self.form,
            about=self.about,
            study=self._study,
            synthetic=self._bundle.synthetic,
            second=SECOND,
            not_known=NOT_KNOWN,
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
        marks = marks_of(form, entry.day, self._bundle.limit)
        horizons = [time for time, _ in marks[1:]]
        times = np.union1d(np.linspace(marks[0][0], horizons[-1], CURVE_POINTS), horizons)
        skipped = skipped_of(self._bundle, self._relations, patients)
        answers = answer_skipping(self._bundle, patients, times, skipped)
        findings = answers.screening.reasons
        if not answers.answered.all():
            reasons = wording.cautions(form, (finding for finding in findings if finding.refuses))
            return _refusal(reasons, dict(wording.refusals(form, entry, findings)))
        prognosis = prognosis_of(self._study, answers.forecast)
        rare = rare_values(self._bundle, entry, patients, answers.screening)
        changes = wording.changes(form, entry)
        html = PAGES.get_template("answer.html").render(
            heading=wording.heading(form, entry),
            history=wording.history(form, entry),
            changes=changes,
            cautions=wording.cautions(form, (*findings, *rare, *unusual_onsets(form, entry))),
            prognosis=prognosis,
            stacks=[stack_of(prognosis.states, row, times, marks) for row in range(len(patients))],
            horizons=[(words, int(times.searchsorted(time))) for time, words in marks[1:]],
            inputs=wording.inputs(form, replace(entry.first, onsets={}, results={})).values(),
            samples=wording.samples(form, entry),
            unmeasured=wording.unmeasured(form, entry.first),
            skipped=wording.averaged(form, entry, skipped),
            inapplicable=wording.inapplicable(form, skipped),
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
        skipped = skipped_of(self._bundle, self._relations, patient)
        effects = effects_skipping(self._bundle, patient, came, skipped)
        largest = sorted(filter(effects.get, effects), key=lambda name: -abs(effects[name]))[:DRIVERS]
        inputs = wording.inputs(self.form, entry.first)
        drivers = [(*inputs[name], effects[name] > 0) for name in largest]
        page = PAGES.get_template("drivers.html")
        return Reply(page.render(drivers=drivers, study=self._study, compared=len(entry.scenarios) > 1))


def _refusal(reasons: list[str], errors: dict[str, str]) -> Reply:
    return Reply(PAGES.get_template("refusal.html").render(reasons=reasons), errors)
