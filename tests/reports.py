"""Reports on made-up cohorts. The members' predictions are made up too, so no model is trained."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

from hct.cohort import Cohort, Feature, Outcomes, Patients, Study
from hct.cohort.horizons import choose_horizons
from hct.members import Member
from hct.members.fitting import FitFacts, FitResult
from hct.members.learners.base import History
from hct.report import Provenance, render_report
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


def make_cohort(sizes, seed=0, features=2, time_scale=20.0, group_column="race", label="donor", **fields):
    """`sizes` are the groups'. `signal` is the true log hazard, and `label` names a column and its level."""
    rng, rows = np.random.default_rng(seed), sum(sizes.values())
    table = {"signal": rng.normal(size=rows), label: pd.Categorical(rng.choice([label, label, "b", None], rows))}
    table |= {f"x{k}": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)) for k in range(features - 2)}
    onset, seen = rng.exponential(time_scale * np.exp(-table["signal"])), rng.uniform(0, 3 * time_scale, rows)
    kinds = tuple(Feature(name=name, kind="label" if name == label else "number") for name in table)
    study = Study(id_column="ID", time_column="t", event_column="e", group_column=group_column, features=kinds)
    ids = np.array([f"PATIENT-{row}" for row in range(rows)], dtype=object)
    patients = Patients(ids, pd.DataFrame(table), np.repeat(np.array(list(sizes), dtype=object), list(sizes.values())))
    outcomes = Outcomes(np.minimum(onset, seen), onset <= seen)
    return Cohort(study.model_copy(update={"horizons": choose_horizons(outcomes, None)}), patients, outcomes, **fields)


def made_up_fits(fits, data):
    """Every member predicts from `signal`; Cox sees it through more noise."""
    rng, results = np.random.default_rng(0), {}
    for fit in fits:
        learner, part = fit.member.learner, data[fit.key.fold]
        signals = [rows.numbers[:, 0] for rows in (part.held_out, part.probes.inputs)]
        noisy = [signal + rng.normal(size=len(signal)) * (1.5 if learner == "cox" else 0.1) for signal in signals]
        history = History(loss=(0.9, 0.5 + fit.key.fold / 10), learning_rate=(0.01, 0.001))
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


def make_results(cohort, members=(MLP, COX), outside=None):
    with patch.object(Member, "load", load_made_up):
        return train_on(cohort, members, folds=2, run_fits=made_up_fits, external=outside)


def make_report(cohort, **options):
    return render_report(cohort, make_results(cohort, **options), PROVENANCE)


def awkward_report():
    """Markup and long words wherever a user's text is shown."""
    sizes = {MARKUP: 150, "Unbroken" * 25: 150, "Many words " * 20: 150, "Rare": 4}
    cohort = make_cohort(sizes, group_column=MARKUP, label=MARKUP + "Long" * 40, unused_columns=(MARKUP,), left_out=3)
    results = make_results(cohort, (MLP, COX, EVENT, TIMING), outside=make_cohort(sizes, 1, label=MARKUP + "Long" * 40))
    return render_report(cohort, results, PROVENANCE.model_copy(update={"run_id": MARKUP, "command": MARKUP * 5}))
