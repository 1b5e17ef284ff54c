"""The model libraries. A new learner is one module and one line here."""

from typing import Any

from hct.members.learners import catboost, cox, denoiser, lightgbm, mlp, pairwise, tabm, xgboost
from hct.members.learners.base import Learner

LEARNERS: dict[str, Learner[Any]] = {
    "catboost": catboost.LEARNER,
    "cox": cox.LEARNER,
    "denoiser": denoiser.LEARNER,
    "lightgbm": lightgbm.LEARNER,
    "mlp": mlp.LEARNER,
    "pairwise": pairwise.LEARNER,
    "tabm": tabm.LEARNER,
    "xgboost": xgboost.LEARNER,
}
