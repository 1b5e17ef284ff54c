"""Puts the sections in order, and writes them as one page and as CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from hct.cohort import Study
from hct.inspection.importance import Importance
from hct.record import Record
from hct.report import patients, predictors
from hct.report.calibration import calibration_parts, decision_parts
from hct.report.findings import MAX_CAUSES, finding, findings, in_new_patients, raises_risk
from hct.report.layout import Answer, Part, Section, sentences, tables_of
from hct.report.model import model_parts
from hct.report.outcomes import outcome_parts, risk_group_parts, time_parts
from hct.report.performance import comparison_parts, ranking_parts
from hct.report.tables import Table, csv_files
from hct.report.views import View, views_of
from hct.report.words import capital, listed
from hct.results import Results, Validation

_TEMPLATES = Environment(
    loader=PackageLoader("hct.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


class Provenance(Record):
    """What is needed to repeat a run. The command is already quoted for a shell, and holds no credentials."""

    run_id: str
    command: str
    version: str
    input_hashes: dict[str, str]
    libraries: dict[str, str]


@dataclass(frozen=True)
class Hold:
    """Why a complete run did not become the latest model, and the command that makes it so."""

    reasons: tuple[str, ...]
    command: str


@dataclass(frozen=True)
class _Page:
    title: str
    facts: Sequence[tuple[str, str]]  # what was predicted, for whom, and how that was tested
    summary: Part
    sections: Sequence[Section]
    warning: str | None
    provenance: Provenance
    synthetic: str | None  # what was generated: "patients" or "model"
    hold: Hold | None = None


def report_files(results: Results, provenance: Provenance, hold: Hold | None = None) -> dict[str, bytes]:
    """Write a run's report.

    Parameters
    ----------
    results : Results
        What `train` found.
    provenance : Provenance
        How to repeat the run.
    hold : Hold, optional
        Why the run was held back, if it was.

    Returns
    -------
    dict of str to bytes
        `report.html`, and each of its tables as `tables/NAME.csv`. The page holds no script and refers to no other
        file. None of them shows a count of patients from 1 to 10.
    """
    scores, views = results.scores, views_of(results.cross_validation)
    study, ranked = views[0].study, [one.feature for one in scores.importances] or _feature_names(views[0].study)
    external = views_of(results.external, "external_") if results.external else []
    flow, other_flow = patients.flows_of(views[0], external[0]) if external else (patients.flow_of(views[0]), None)
    table_one = patients.characteristics_of(views[0], ranked)

    def drivers(view: View) -> Answer:
        return raises_risk(view, results.effects, _importances(results, view))

    cards = findings(views)
    cards.insert(1, finding("What raises the risk?", drivers, views))
    if external:
        question = f"Does it hold in the {external[0].everyone.subset.size} {_new_patients(study)}?"
        cards.insert(-2, finding(question, lambda view: in_new_patients(view, views[view.cause - 1]), external))
    sections = [
        Section("outcomes", "Outcomes", outcome_parts(views)),
        Section("risk-groups", "Risk groups", risk_group_parts(views)),
        Section("predictors", "What raises the risk", _predictor_parts(views, results)),
        *_performance_sections(views, ", in cross-validation"),
        Section("external", "External validation", _external_parts(external, other_flow, ranked)),
        Section("patients", "Patients", [*patients.patient_parts(views, flow, table_one), *time_parts(views)]),
        Section("model", "The model", model_parts(results)),
        _limits(study),
    ]
    tested = sentences(
        f"By {scores.folds}-fold cross-validation: each patient was predicted by models that never saw them",
        study.cluster_column and f"or anyone with the same {study.cluster_column}",
    )
    tested = sentences(f"{tested}.", bool(external) and f"Then on the {_new_patients(study)}.")
    facts = _facts(views, table_one, ranked, tested, study.where)
    synthetic, warning = "patients" if scores.synthetic else None, patients.suspects_in_words(views[0])
    title = f"{_outcome(study)}: model report"
    return _files(_Page(title, facts, Part(findings=cards), sections, warning, provenance, synthetic, hold))


def external_report_files(validation: Validation, provenance: Provenance, synthetic_model: bool) -> dict[str, bytes]:
    """Write the report of a stored model on an external cohort. The files are like those of `report_files`."""
    views = views_of(validation)
    study, names = views[0].study, _feature_names(views[0].study)
    table_one = patients.characteristics_of(views[0], names)
    sections = [
        Section("outcomes", "Outcomes", outcome_parts(views)),
        Section("risk-groups", "Risk groups", risk_group_parts(views)),
        *_performance_sections(views, ""),
        Section("patients", "Patients", patients.patient_parts(views, patients.flow_of(views[0]), table_one)),
        _limits(study),
    ]
    facts = _facts(
        views, table_one, names, "The finished model predicted these patients, and learned nothing from them."
    )
    title, summary = f"{_outcome(study)}: external validation", Part(findings=findings(views))
    synthetic, warning = "model" if synthetic_model else None, patients.suspects_in_words(views[0])
    return _files(_Page(title, facts, summary, sections, warning, provenance, synthetic))


def _files(page: _Page) -> dict[str, bytes]:
    tables = tables_of(part for section in page.sections for part in section.parts)
    return {"report.html": _TEMPLATES.get_template("report.html").render(page=page).encode(), **csv_files(tables)}


def _feature_names(study: Study) -> list[str]:
    return [feature.name for feature in study.features]


def _outcome(study: Study) -> str:
    return capital(study.outcome_name) if study.outcome_name else f"Time to the event in “{study.event_column}”"


def _new_patients(study: Study) -> str:
    return f"patients held back ({listed(study.test_where)})" if study.test_where else "patients of the test file"


def _facts(
    views: Sequence[View], table_one: Table, ranked: Sequence[str], tested: str, where: Sequence[str] = ()
) -> list[tuple[str, str]]:
    study, events = views[0].study, listed([f"of {view.event}" for view in views])
    horizons = listed([study.time_in_words(time) for time in views[0].validation.horizons], 6)
    predicted = sentences(
        f"Each patient's risk {events}{f' by {horizons}' if horizons else ''}, from {len(study.features)} "
        f"feature{'s' * (len(study.features) > 1)}.",
        bool(study.causes) and "These events compete: only the first counts.",
        len(views) > MAX_CAUSES and f"The answers here are for the first {MAX_CAUSES}; the sections below cover all.",
        study.time_unit is None and f"Times are in the unit of “{study.time_column}”, which was not stated.",
    )
    who = sentences(
        patients.patients_in_words(views),
        bool(where) and f"Selected by {listed(where)}.",
        patients.characteristics_in_words(views[0], table_one, ranked),
    )
    return [("Predicted", predicted), ("Patients", who), ("Tested", tested)]


def _performance_sections(views: Sequence[View], how: str) -> list[Section]:
    return [
        Section("ranking", f"Ranking{how}", [*ranking_parts(views), *comparison_parts(views)]),
        Section("calibration", f"Calibration{how}", calibration_parts(views)),
        Section("decisions", f"Decision curve{how}", decision_parts(views)),
    ]


def _importances(results: Results, view: View) -> Sequence[Importance]:
    """There are none for a cause that is too rare to have members."""
    causes = view.study.causes
    return (results.scores.causes[causes[view.cause - 1]] if causes else results.scores).importances


def _predictor_parts(views: Sequence[View], results: Results) -> list[Part]:
    parts = [predictors.effect_part(view, results.effects) for view in views]
    for view, model in zip(views, results.hazard_ratios, strict=True):
        parts += predictors.hazard_ratio_parts(view, model)
    return parts + [predictors.importance_part(one, found) for one in views if (found := _importances(results, one))]


def _external_parts(views: Sequence[View], flow: patients.Flow | None, ranked: Sequence[str]) -> list[Part]:
    if flow is None:
        lead = (
            "This run had none. Hold back later years of the training table, give a test file with outcomes, or "
            "evaluate the finished model on another cohort."
        )
        return [Part(lead=lead)]
    lead = sentences(
        f"The final model, on the {_new_patients(views[0].study)}.",
        patients.patients_in_words(views),
        "They played no part in training. How far this goes beyond cross-validation depends on how their time and "
        "place differ from the training cohort's.",
    )
    return [
        Part(lead=lead, findings=findings(views)),
        *(part for section in _performance_sections(views, "") for part in section.parts),
        *risk_group_parts(views),
        *patients.patient_parts(views, flow, patients.characteristics_of(views[0], ranked)),
    ]


def _limits(study: Study) -> Section:
    limits = [
        "The results describe patients like these. Other centres, years and treatments can differ.",
        "Intervals of performance reflect which patients were evaluated, with the predictions held fixed. Training "
        "again would add variation.",
        "A gap that could be noise is not proof of equal performance, least of all for small groups.",
        "Censoring is assumed to say nothing about a patient's risk.",
        "Features must be known when follow-up starts. Only the table's owner can vouch for that.",
    ]
    if not study.causes:
        limits.append("No other event is taken to compete with this one.")
    publishing = (
        "This report follows the TRIPOD+AI items that the data can answer. A publication must add the source and "
        "setting of the data, eligibility, treatments, how outcome and features were defined and assessed, the reasons "
        "for the sample size, ethical approval, funding, registration, and patient involvement."
    )
    return Section("limits", "Limits", [Part(items=limits), Part(lead=publishing)])
