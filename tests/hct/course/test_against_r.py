"""The state probabilities of an illness-death model, against those of R's survival."""

import numpy as np
import pandas as pd
import pytest

from hct.course.describing import describe_states
from hct.course.fitting import fit_hazards
from hct.course.integration import integrate
from tests.courses import cohort_of

TIMES = [3.0, 6.0, 12.0, 24.0]

# For x = 0 and 1, at each time: well, ill, and dead without the illness. From survival 3.8.12, on the table d:
#
#     d$id <- seq_len(nrow(d)); ill <- !is.na(d$onset)
#     first <- with(d, data.frame(id, x, t0 = 0, t1 = ifelse(ill, onset, end), to = ifelse(ill, 1, 2 * dead)))
#     second <- with(d[ill, ], data.frame(id, x, t0 = onset, t1 = end, to = 3 * dead))
#     fit <- coxph(Surv(t0, t1, factor(to, 0:3)) ~ x, rbind(first, second), id = id)
#     summary(survfit(fit, newdata = data.frame(x = 0:1)), times = c(3, 6, 12, 24))$pstate
FROM_R = [
    [[0.865, 0.05, 0.0783], [0.7339, 0.1089, 0.1318], [0.509, 0.1808, 0.2146], [0.2357, 0.1917, 0.2867]],
    [[0.8378, 0.0884, 0.0555], [0.6632, 0.1792, 0.0915], [0.388, 0.2473, 0.1408], [0.1134, 0.1698, 0.1738]],
]


def illness_death(rows=4_000):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, rows)
    ill, death = rng.weibull(1.3, rows) * 25 * 0.6**x, rng.weibull(0.8, rows) * 60 * 1.5**x
    death = np.where(ill < death, ill + rng.exponential(12 * 0.7**x), death)
    end = np.minimum(death, rng.uniform(10, 70, rows))
    return pd.DataFrame({"x": x, "onset": np.where(ill < end, ill, np.nan), "end": end, "dead": (death == end) * 1})


def test_with_one_binary_feature_and_no_penalty_the_states_are_those_of_r(monkeypatch):
    monkeypatch.setattr("hct.course.fitting._prior_sds", lambda *given: np.full(given[-1].shape[1], 30.0))
    history = {"death": "end:dead", "ill": "onset"}
    cohort = cohort_of(illness_death(), "os,ill", features="x", history=history, time_unit="months", landmarks=())
    hazards = fit_hazards(cohort, np.empty((len(cohort), 0)), describe_states(cohort, 60))
    patients = cohort.patients.take(np.unique(cohort.patients.features.x, return_index=True)[1])
    sets, times = [frozenset(), frozenset(["ill"])], np.tile(TIMES, (2, 1))
    (alive, _), (well, dead_well) = integrate(hazards, None, patients, np.empty((2, 0)), cohort.study, sets, times)
    assert np.stack([well, alive - well, dead_well], axis=2) == pytest.approx(np.array(FROM_R), abs=0.012)
