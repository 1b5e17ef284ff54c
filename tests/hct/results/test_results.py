import numpy as np
import pandas as pd
import pytest

from hct.cohort import Outcomes
from hct.cohort.parsing import Table, parse_cohort, parse_external
from hct.ensemble import Ensemble
from hct.ensemble.incidence import fit_baseline
from hct.members import Member
from hct.metrics import aalen_johansen, concordance
from hct.options import StudyOptions
from hct.results.baselines import cox_risks, cross_fitted_forecast
from hct.results.scores import Scores
from hct.synthetic import TRUE_FEATURES, competing_table
from tests.training import train_on

COX = Member(name="cox", learner="cox", target="cox")
OPTIONS = StudyOptions(
    features=TRUE_FEATURES,
    time_column="intxrel",
    event_column="rel",
    compare_with=("comorbidity_score", "dri_score"),
    subgroups=("graft_type",),
)


@pytest.fixture(scope="module")
def results():
    table = competing_table(900, seed=0).astype({"race_group": object, "graft_type": object})
    table.loc[0, ["race_group", "graft_type"]] = "Samoan", "Experimental"
    table.loc[1:200, "race_group"] = None
    cohort = parse_cohort(Table.from_frame(table), OPTIONS)
    later = competing_table(300, seed=1, first_id=900).drop(columns="graft_type")
    later.loc[:2, "age_at_hct"] = 744
    return train_on(cohort, [COX], external=parse_external(Table.from_frame(later), cohort.study))


def test_each_cause_is_scored_against_its_own_cumulative_incidence(results):
    scores = Scores.model_validate_json(results.scores.model_dump_json())
    assert list(scores.causes) == ["rel", "trm"]
    assert scores.cross_validation == scores.causes["rel"].cross_validation
    for cause, own in enumerate(scores.causes.values(), start=1):
        pairs = (results.cross_validation, own.cross_validation), (results.external, own.outside_validation)
        for validation, evaluation in pairs:
            outcomes, at_horizons = validation.cohort.outcomes, evaluation.overall.horizons
            observed = aalen_johansen(outcomes, cause)(validation.horizons)
            assert [at.observed.value for at in at_horizons] == pytest.approx(observed)
            assert [at.expected.value for at in at_horizons] == pytest.approx(
                validation.probabilities[:, cause].mean(0)
            )
            expected = concordance(outcomes.subdistribution(cause), validation.risks[:, cause - 1])
            assert evaluation.overall.concordance.value == pytest.approx(expected)
        assert results.hazard_ratios[cause - 1].events == own.events
    first, second = (own.importances[0].feature for own in scores.causes.values())
    assert first != second


def test_established_scores_are_compared_in_both_validations(results):
    for validation in (results.cross_validation, results.external):
        for evaluation in validation.evaluations:
            assert list(evaluation.comparisons) == ["comorbidity_score", "dri_score"]
            for one in evaluation.comparisons.values():
                assert one.gain.value == pytest.approx(evaluation.overall.concordance.value - one.concordance.value)
        assert validation.established["dri_score"].sum(axis=1) == pytest.approx(1)
    cohort, comparison = results.cross_validation.cohort, results.scores.comparisons["comorbidity_score"]
    assert comparison.gain.low > 0
    assert comparison.unknown == cohort.established["comorbidity_score"].isna().sum() > 0
    observed = aalen_johansen(cohort.outcomes, 2)(cohort.study.horizon_times)
    assert results.cross_validation.established["dri_score"][:, 2].mean(axis=0) == pytest.approx(observed, abs=0.01)


def test_patients_without_an_answer_are_left_out_and_counted(results):
    assert results.scores.outside_unanswered == results.external.unanswered == 3
    assert results.scores.outside_validation.overall.patients == 297


def test_scores_hold_no_label_or_figure_of_one_patient(results):
    text, evaluation = results.scores.model_dump_json().lower(), results.scores.cross_validation
    assert "samoan" not in text
    assert "experimental" not in text
    for groups in (evaluation.groups, evaluation.subgroups["graft_type"]):
        assert sum(group.patients for group in groups) == 900
        assert [group.horizons for group in groups if group.patients == 1] == [()]
    assert [group.name for group in evaluation.groups if group.unknown] == ["Not recorded"]


def scored_cohort(seed=0, **changes):
    rng = np.random.default_rng(seed)
    score = rng.integers(3, size=300)
    table = pd.DataFrame({"score": score, "age": rng.random(300), "time": rng.exponential(30 * np.exp(-0.6 * score))})
    options = StudyOptions(features=("age",), time_column="time", event_column="dead", compare_with=("score",))
    return parse_cohort(Table.from_frame(table.assign(dead=1, **changes)), options)


def forecast(cohort):
    held = [np.arange(300) % 5 == fold for fold in range(5)]
    return cross_fitted_forecast(cohort, cohort.study.established[0], held, cohort.study.horizon_times)


def test_the_folds_do_not_make_an_established_score_look_worse_than_it_is():
    cohort = scored_cohort()
    own = concordance(cohort.outcomes, cohort.established["score"].to_numpy())
    assert concordance(cohort.outcomes, forecast(cohort).risks[:, 0]) == own


def test_a_score_of_pure_noise_is_never_worse_than_chance():
    cohorts = [scored_cohort(seed, score=np.arange(300) % 7) for seed in range(6)]
    found = [concordance(cohort.outcomes, forecast(cohort).risks[:, 0]) for cohort in cohorts]
    assert min(found) == 0.5


def test_a_folds_outcomes_do_not_reach_its_own_established_risks():
    held = np.arange(300) % 5 == 0
    before = forecast(scored_cohort())
    after = forecast(scored_cohort(time=lambda table: table.time.where(~held, 1 + 50 * table.score)))
    assert (before.probabilities[held] == after.probabilities[held]).all()
    assert (before.probabilities[~held] != after.probabilities[~held]).all()


def test_the_cox_baseline_ranks_by_incidence_and_not_by_hazard():
    outcomes = Outcomes(np.arange(1, 41), np.ones(40), 1 + np.arange(40) % 2)
    ensemble = Ensemble(causes=(None, None), baseline=fit_baseline(outcomes, 2), limit=30)
    members = [COX.model_copy(update={"name": name, "cause": cause}) for cause, name in enumerate("ab", start=1)]
    # The second patient has the higher hazard of the first cause, but will nearly always have the other one before it.
    risks = cox_risks(ensemble, members, {"a": np.array([0, 0.2]), "b": np.array([0, 3.0])}, (24.0,))
    assert risks[0] == pytest.approx([0.3, 0.3])
    assert risks[1, 0] < 0.1
