"""The estimate of the time left, and the share of the actors' time that went into fits."""

import heapq

import numpy as np
import pytest

from hct.planning import plan_fits
from hct.presets import make_spec
from job.compute import usage
from job.compute.pace import Backlog, Pace
from job.config.settings import Settings
from tests.job.compute.test_actors import COHORT


@pytest.mark.parametrize("actors", [2, 16, 64])
def test_the_estimate_after_a_quarter_is_within_two_times(actors):
    """The machine is three times as quick as the costs say, and each member's cost is off by up to a half."""
    spec = make_spec(Settings())
    waiting = sorted(plan_fits(COHORT, spec, np.arange(28_000) % 7), key=lambda fit: -fit.cost)
    rng = np.random.default_rng(0)
    slowness = {member.name: rng.uniform(0.67, 1.5) / 3 for member in spec.members}
    pace = Pace()
    running = []  # when each fit will end, when it began, and the fit
    estimates = []
    now = 0.0
    while waiting or running:
        while waiting and len(running) < actors:
            fit = waiting.pop(0)
            heapq.heappush(running, (now + fit.cost * slowness[fit.member.name] * rng.uniform(0.95, 1.05), now, fit))
        now, began, fit = heapq.heappop(running)
        pace.add(fit, now - began)
        backlog = Backlog(waiting, [(other, now - since) for _, since, other in running], actors)
        estimates.append((now, pace.seconds_left(backlog)))
    then, said = next(estimate for estimate in estimates if estimate[0] >= now / 4)
    assert 0.5 < said / (now - then) < 2


def test_a_fit_keeps_all_its_threads_busy(monkeypatch):
    monkeypatch.setattr(usage.time, "monotonic", lambda: 20.0)
    used = usage.Usage(actors=2, threads=5)
    used.add(seconds=10, threads=4)
    used.add(seconds=5, threads=1)
    assert used.timing(started=0).busy_share == 0.9
