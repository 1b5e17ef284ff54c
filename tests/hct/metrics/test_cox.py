import numpy as np
import pytest

from hct.metrics.cox import ProportionalityTest, fit_cox
from tests.hct.evaluation.cohorts import competing_cohort


def test_it_equals_rs_coxph():
    # R's survival 3.8.12, with d$arm <- factor(0:299 %% 7 %% 3) and d$centre <- 0:299 %% 30:
    # m <- coxph(Surv(time, cause == 1) ~ risk + arm, d); cox.zph(m); and the same model with cluster = centre.
    outcomes, risk = competing_cohort()
    arm = np.arange(300) % 7 % 3
    model, covariance = fit_cox(outcomes.cause_specific(1), np.column_stack([risk, arm == 1, arm == 2]))
    assert model.coefficients == pytest.approx([1.098586649, -0.074384032, -0.272248496], abs=1e-6)
    assert np.sqrt(np.diag(covariance)) == pytest.approx([0.098795179, 0.203014855, 0.203777603], abs=1e-6)

    test = ProportionalityTest.of(model, covariance)
    found = [test.p(np.array(terms)) for terms in ([0], [1, 2], [0, 1, 2])]
    assert found == pytest.approx([0.574969408, 0.330545471, 0.415908304], abs=1e-6)

    by_centre = model.score_residuals().reshape(10, 30, 3).sum(axis=0) @ covariance
    assert np.linalg.norm(by_centre, axis=0) == pytest.approx([0.08569222, 0.178236259, 0.194216307], abs=1e-6)
