"""What a model learns. Every target is computed from the training part of a fold alone, and rises with risk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import logit, ndtr, ndtri

from hct.arrays import Bools, Floats, Rows
from hct.cohort import Outcomes
from hct.metrics.kaplan_meier import kaplan_meier

Loss = Literal["squared", "logistic", "cox"]
Role = Literal["event", "timing", "direct"]

JOINT_WEIGHTS = (0.6, 0.4)  # events, censored rows


@dataclass(frozen=True)
class Labels:
    """Values to learn, for the rows of `used`. For the Cox loss, the rank of the time, negated if censored."""

    loss: Loss
    used: Bools
    y: Floats
    weight: Floats
    scored: Bools  # the rows that resemble what will be predicted, and so can judge a model's size

    event: Bools

    @property
    def events(self) -> int:
        return round(float(self.event @ self.weight)) if self.loss == "cox" else int(self.event.sum())

    def take(self, rows: Rows) -> "Labels":
        return replace(self, y=self.y[rows], weight=self.weight[rows], scored=self.scored[rows], event=self.event[rows])

    def level(self) -> float:
        """The best constant output."""
        mean = float(np.average(self.y, weights=self.weight))
        if self.loss == "logistic":
            return float(logit(np.clip(mean, 0.01, 0.99)))
        return mean if self.loss == "squared" else 0.0


@dataclass(frozen=True)
class Target:
    role: Role
    loss: Loss
    values: Callable[[Outcomes], tuple[Floats, Floats]]  # y and weight; a row of weight 0 is left out
    finish: Callable[[Floats], Floats] = np.asarray  # from a learner's output to the member's prediction
    flags_events: bool = False  # the event flag is a feature in training, and is always 1 in prediction

    def labels(self, outcomes: Outcomes) -> Labels:
        y, weight = self.values(outcomes)
        used = weight > 0
        scored = outcomes.event if self.flags_events else used
        return Labels(self.loss, used, y, weight, scored, outcomes.event).take(used)


def ranks(values: Floats) -> Floats:
    """Ranks from 1, with ties averaged."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)[places]


def earliness(time: Floats) -> Floats:
    """u = (rank(-time) - 0.5) / N: near 1 for the earliest time, and never 0 or 1."""
    return (ranks(-time) - 0.5) / max(len(time), 1)


def log_rank(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """Chris Deotte's transform: the negated, centred log of the rank, with censored rows far behind all events."""
    time = outcomes.time.copy()
    censored = ~outcomes.event
    if censored.any():
        time[censored] += outcomes.time[outcomes.event].max() - outcomes.time[censored].min()
    rank = ranks(time) + 2 * len(time) * censored
    logged = np.log(rank / rank.max())
    return logged.mean() - logged, np.ones(len(time))


def survival_estimate(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """The Kaplan-Meier estimate at the patient's time."""
    return kaplan_meier(outcomes).at_patients_times, np.ones(len(outcomes))


def signed_rank(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """The Cox loss needs only the order of the times; ranks keep the sign of a time of 0."""
    return ranks(outcomes.time) * np.where(outcomes.event, 1, -1), np.ones(len(outcomes))


def weighted_event(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """The event flag. A censored row counts by the share of the cumulative incidence that it outlived."""
    incidence = 1 - kaplan_meier(outcomes).at_patients_times
    spread = np.ptp(incidence)
    outlived = (incidence - incidence.min()) / spread if spread else np.ones(len(outcomes))
    return outcomes.event.astype(np.float64), np.where(outcomes.event, 1.0, outlived)


def timing_quantile(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """The normal quantile of u, among events only."""
    y = np.zeros(len(outcomes))
    y[outcomes.event] = ndtri(earliness(outcomes.time[outcomes.event]))
    return y, outcomes.event.astype(np.float64)


def joint_timing(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """u among events and, apart, among censored rows. It helps where the same features drive both times."""
    y = np.empty(len(outcomes))
    for part in (outcomes.event, ~outcomes.event):
        y[part] = earliness(outcomes.time[part])
    return y, np.where(outcomes.event, *JOINT_WEIGHTS)


TARGETS = {
    "event": Target("event", "logistic", weighted_event),
    "timing": Target("timing", "squared", timing_quantile, finish=ndtr),
    "joint_timing": Target("timing", "logistic", joint_timing, flags_events=True),
    "log_rank": Target("direct", "squared", log_rank),
    "kaplan_meier": Target("direct", "squared", survival_estimate),
    "cox": Target("direct", "cox", signed_rank),
}
