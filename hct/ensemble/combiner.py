"""From the members' predictions to one risk score."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit, ndtri

from hct.arrays import Floats, Texts
from hct.cohort import Outcomes
from hct.ensemble.blend import Predictions, blend, fit_blend
from hct.ensemble.formula import Formula, fit_formula
from hct.ensemble.stacker import Stacker, fit_stacker
from hct.members import Member
from hct.members.targets import earliness, weighted_event
from hct.metrics import strata
from hct.options import Method
from hct.record import Record


class Combiner(Record):
    """Two blends, and the formula or stacker that joins them. Members without weight are not named."""

    event: dict[str, float]
    timing: dict[str, float]
    join: Formula | Stacker
    signals_parts: bool = True  # whether the calibration sees the risk's parts too

    @property
    def direct(self) -> dict[str, float]:
        return self.join.direct if isinstance(self.join, Stacker) else {}

    @property
    def members(self) -> set[str]:
        return {*self.event, *self.timing, *self.direct}

    def blends(self, predictions: Predictions) -> tuple[Floats, Floats]:
        """The event probability p and the timing r."""
        rows = len(next(iter(predictions.values())))
        return blend(self.event, predictions, rows), blend(self.timing, predictions, rows)

    def risk(self, predictions: Predictions, groups: Texts) -> Floats:
        p, r = self.blends(predictions)
        if isinstance(self.join, Formula):
            return self.join.risk(p, r, groups)
        return self.join.risk(p, r, {name: predictions[name] for name in self.direct})

    def signals(self, predictions: Predictions, risk: Floats) -> Floats:
        """[rows, signals] for calibration: the risk, and its parts, which tell early risk from late."""
        if not (self.event and self.timing and self.signals_parts):
            return risk[:, None]
        p, r = (np.clip(part, 1e-6, 1 - 1e-6) for part in self.blends(predictions))
        direct = [blend(self.direct, predictions, len(risk))] if self.direct else []
        return np.column_stack([risk, logit(p), ndtri(r), *direct])


def fit_combiner(
    members: Sequence[Member],
    predictions: Predictions,
    outcomes: Outcomes,
    groups: Texts,
    method: Method,
    seed: int,
) -> Combiner:
    """Fit on out-of-fold predictions. The formula has no place for direct risks: beside it they are only scored."""
    by_role = {
        role: {member.name: predictions[member.name] for member in members if member.role == role}
        for role in ("event", "timing", "direct")
    }
    event = fit_blend(by_role["event"], *weighted_event(outcomes))
    among_events = {name: values[outcomes.event] for name, values in by_role["timing"].items()}
    timing = fit_blend(among_events, earliness(outcomes.time[outcomes.event]), np.ones(outcomes.event.sum()))
    p = blend(event, predictions, len(outcomes))
    r = blend(timing, predictions, len(outcomes))

    join: Formula | Stacker
    if not event and not timing and len(members) == 1:
        join = Stacker(intercept=0, surface=(), direct={members[0].name: 1})
    elif method == "formula" and (event or timing):
        join = fit_formula(p, groups)
    else:
        p_and_r = (p, r) if event or timing else None
        mix = starting_mix([member for member in members if member.role == "direct"], predictions)
        join = fit_stacker(p_and_r, by_role["direct"], mix, outcomes, strata(outcomes, groups), seed)
    return Combiner(event=event, timing=timing, join=join)


def starting_mix(direct: Sequence[Member], predictions: Predictions) -> Floats:
    """Weights that give each direct member its `share`, in standard deviations of risk. No outcome is used.

    Log hazards are already on one scale, on which a member that found little signal varies little. They are therefore
    averaged as they are, and only their mean is standardized.
    """
    if not direct:
        return np.empty(0)
    risks = np.array([predictions[one.name] for one in direct])
    shares = np.array([one.share for one in direct], float)
    shares = shares if shares.any() else np.ones(len(shares))
    spreads = risks.std(axis=1)
    is_hazard = np.array([one.learns_hazard for one in direct])
    if shares[is_hazard].any():
        spreads[is_hazard] = np.average(risks[is_hazard], axis=0, weights=shares[is_hazard]).std()
    return np.asarray(shares / np.where(spreads > 1e-9, spreads, 1))
