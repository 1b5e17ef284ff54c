"""The search: validate -> resume -> try on Ray -> write the best."""

import json
import logging
import math
from dataclasses import dataclass

from hct.errors import InputError
from job.compute.tuning.config import base_config, check_destination, tuned_config
from job.compute.tuning.search import Search, Trial, load_trials
from job.compute.tuning.trials import run_trials
from job.store import storage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuned:
    """How a search ended."""

    start: Trial  # of the member's current parameters
    best: Trial
    trial_count: int
    url: str  # of the configuration file that holds the best parameters


def tune_member(search: Search, most_trials: int | None, deadline: float, write: str | None) -> Tuned:
    """Continue the search until the `time.monotonic` deadline or `most_trials` in all, and write the best."""
    settings = search.plan.settings
    base = base_config(settings)
    if write:
        check_destination(write, settings)
    storage.write_bytes(storage.join(search.url, "search.json"), json.dumps(search.identity, indent=2).encode())
    trials = load_trials(search)
    log.info("Tuning %s: %s", search.member.name, search.plan.inputs.cohort.in_words())
    if search.member not in search.plan.spec.members:
        log.info("The preset does not choose %s for this cohort. The written file adds it.", search.config_name)
    elif search.member.name != search.config_name:
        log.info("The written file sets the parameters of %s for every cause.", search.config_name)
    folds = f"{search.fold_count} of {search.plan.spec.folds} folds"
    log.info("Scoring by the %s on %s. Trials stored: %d.", search.objective.name, folds, len(trials))
    count = math.inf if most_trials is None else max(most_trials - len(trials), int(search.start(trials) is None))
    if count != 0:
        trials = run_trials(search, trials, count, deadline)
    start = search.start(trials)
    if start is None:
        raise InputError(
            f"The budget ran out before the trial of {search.member.name}'s current parameters was done. Raise "
            "--budget or lower --trial-folds. On a cluster, check that a node has room for the member."
        )
    best = search.best(trials)
    url = write or storage.join(search.url, "tuned.toml")
    storage.write_bytes(url, tuned_config(base, search.config_name, best.member.params))
    return Tuned(start, best, len(trials), url)
