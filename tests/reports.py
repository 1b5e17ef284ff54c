"""Reports on made-up cohorts. The members' predictions are made up too, so no model is trained."""

import csv
import html
import io
import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

from hct.cohort import Cohort, Feature, Horizon, Outcomes, Patients
from hct.cohort.horizons import follow_up_limit
from hct.cohort.patients import Step
from hct.members import LearningCurve, Member
from hct.members.fitting import FitFacts, FitResult
from hct.report import Hold, Provenance, report_files
from hct.results import Validation
from tests.studies import study_of, with_outcomes
from tests.training import train_on

MARKUP = "<script>alert('$x$ & {{ 7 * 7 }}')</script>\"><b>"
PROVENANCE = Provenance(
    run_id="trial",
    command="hct-job run --train 'my table.csv'",
    version="1.2.3",
    input_hashes={"train": "ab" * 32},
    libraries={"numpy": "2.0"},
)
MLP = Member(name="network", learner="mlp", target="log_rank")
COX = Member(name="cox", learner="cox", target="cox")
EVENT = Member(name="whether", learner="lightgbm", target="event")
TIMING = Member(name="how_early", learner="lightgbm", target="timing")
NAMED = {"time_unit": "months", "outcome_name": "Overall survival", "event_name": "death"}
COMPETING = {"time_unit": "months", "causes": ("rel", "trm"), "cause_descriptions": {"rel": "relapse", "trm": "death"}}
THREE_CAUSES = COMPETING | {"causes": ("rel", "trm", "rejection")}


def make_cohort(sizes, seed=0, features=2, time_scale=20.0, label="donor", study=NAMED, left_out=0, **fields):
    """`sizes` are the groups'. `signal` is the true log hazard, and `label` names a column and its level."""
    rng, rows = np.random.default_rng(seed), sum(sizes.values())
    table = {"signal": rng.normal(size=rows), label: pd.Categorical(rng.choice([label, label, "b", None], rows))}
    table |= {f"x{k}": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)) for k in range(features - 2)}
    onset, seen = rng.exponential(time_scale * np.exp(-table["signal"])), rng.uniform(0, 3 * time_scale, rows)
    cause = (onset <= seen) * rng.integers(1, len(study.get("causes", "1")) + 1, rows)
    outcomes = Outcomes(np.minimum(onset, seen), cause > 0, cause)
    kinds = tuple(Feature(name=name, kind="label" if name == label else "number", declared=True) for name in table)
    horizons = tuple(Horizon(time=time, name=str(time)) for time in (6, 12, 24) if time < follow_up_limit(outcomes))
    ids = np.array([f"PATIENT-{row}" for row in range(rows)], dtype=object)
    patients = Patients(ids, pd.DataFrame(table), np.repeat(np.array(list(sizes), dtype=object), list(sizes.values())))
    flow = (Step("Rows in the table", 0, rows + left_out), Step("Unknown time or event", left_out, rows))
    described = study_of(**{"features": kinds, "group_column": "race", "horizons": horizons} | study)
    return with_outcomes(Cohort(described, patients, outcomes, left_out, **{"flow": flow} | fields), outcomes)


def with_score(cohort, name="hctci"):
    """Adds an established score that follows `signal` loosely, and a subgroup column."""
    rng = np.random.default_rng(99)
    score = (cohort.patients.features["signal"] + 2 * rng.normal(size=len(cohort))).round().clip(-2, 2) + 2
    columns = {
        "established": (Feature(name=name, kind="number", declared=True),),
        "subgroups": (Feature(name="sex", kind="label"),),
    }
    sex = rng.choice(np.array(["Female", "Male"], dtype=object), len(cohort))
    study = cohort.study.model_copy(update=columns)
    return replace(cohort, study=study, established=pd.DataFrame({name: score}), subgroups={"sex": sex})


def made_up_fits(fits, data):
    """Every member predicts from `signal`; Cox sees it through more noise."""
    rng, results = np.random.default_rng(0), {}
    for fit in fits:
        learner, part = fit.member.learner, data[fit.place]
        signals = [rows.numbers[:, 0] for rows in (part.held_out, part.probes.inputs)]
        noisy = [signal + rng.normal(size=len(signal)) * (1.5 if learner == "cox" else 0.1) for signal in signals]
        history = LearningCurve(loss=(0.9, 0.5 + fit.key.fold / 10), learning_rate=(0.01, 0.001))
        facts = FitFacts(seconds=1.25, device="cpu", size="2 epochs", history=history if learner == "mlp" else None)
        predictions = noisy if fit.member.role == "direct" else [expit(values) for values in noisy]
        results[fit.key] = FitResult(b"", *predictions, facts)
    return results


def load_made_up(member, model, threads):
    def predict(rows):
        signal = np.nan_to_num(rows.numbers[:, 0]).astype(float)
        signal += np.random.default_rng(0).normal(size=len(signal)) * (1.5 if member.learner == "cox" else 0)
        return signal if member.role == "direct" else expit(signal)

    return predict


def make_results(cohort, members=(MLP, COX), external=None):
    with patch.object(Member, "load", load_made_up):
        return train_on(cohort, members, folds=2, run_fits=made_up_fits, external=external)


def validation_of(cohort, outcomes, risk):
    """Each cause's predicted risk is `risk` at every horizon. Nothing is evaluated."""
    causes = cohort.study.cause_count
    probabilities = np.tile(risk[:, None, None], (1, 1 + causes, len(cohort.study.horizons)))
    return Validation(with_outcomes(cohort, outcomes), cohort.study.horizon_times, risk[:, None], probabilities, ())


def make_report(cohort, **options):
    return report_files(make_results(cohort, **options), PROVENANCE)["report.html"].decode()


def awkward_files(study=COMPETING):
    """A held run with external validation and rows left out. Markup and long words are wherever a user's text is."""
    sizes = {MARKUP: 200, "Unbroken" * 25: 150, "=Many words " * 20: 150, "Rare": 4}
    study = study | {"group_column": MARKUP, "outcome_name": MARKUP, "test_where": (MARKUP,)}
    options = {"label": MARKUP + "Long" * 40, "study": study, "left_out": 3, "unused_columns": (MARKUP,)}
    cohort, external = (with_score(make_cohort(sizes, seed, **options), "@" + MARKUP) for seed in (0, 1))
    results = make_results(cohort, (MLP, COX, EVENT, TIMING), external)
    provenance = PROVENANCE.model_copy(update={"run_id": MARKUP, "command": MARKUP * 5})
    return report_files(results, provenance, Hold((MARKUP,), MARKUP))


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"(?s)<style>.*</style>", "", markup))).split())


def section(page, name):
    """Of the short report, or of the appendix."""
    return re.search(rf'(?s)<\w+ id="{name}".*?</section>', page)[0]


def first_screen(page):
    return text(page.partition("</nav>")[2].partition("</header>")[0])


def csv_rows(files, name):
    return list(csv.DictReader(io.StringIO(files[f"tables/{name}.csv"].decode())))
