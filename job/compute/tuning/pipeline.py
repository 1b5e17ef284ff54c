"""The search: validate -> resume -> try on Ray -> write the best."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import optuna

from hct.errors import InputError
from hct.members.fitting import prepare_fold
from job.compute.cluster import connect
from job.compute.tuning.config import base_config, check_destination, tuned_config
from job.compute.tuning.search import Search, Trial, load_trials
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
    folds = f"{search.fold_count} of {search.plan.spec.folds} folds"
    log.info("Scoring by the %s on %s. Trials stored: %d.", search.objective.name, folds, len(trials))
    count = None if most_trials is None else max(most_trials - len(trials), int(search.start(trials) is None))
    if count != 0:
        trials = _more_trials(search, trials, count, deadline)
    start = search.start(trials)
    if start is None:
        raise InputError(
            f"The budget ran out before the trial of {search.member.name}'s current parameters was done. Raise "
            "--budget or lower --trial-folds. On a cluster, check that a node has room for the member."
        )
    best = search.best(trials)
    url = write or storage.join(search.url, "tuned.toml")
    storage.write_bytes(url, tuned_config(base, best.member))
    return Tuned(start, best, len(trials), url)


def _more_trials(search: Search, stored: list[Trial], count: int | None, deadline: float) -> list[Trial]:
    plan, settings = search.plan, search.plan.settings
    optuna.logging.disable_default_handler()
    with ThreadPoolExecutor(1) as background:
        encoding = background.submit(
            lambda: [
                prepare_fold(plan.inputs.cohort, plan.folds, fold, settings.seed) for fold in range(search.fold_count)
            ]
        )
        with connect(settings.local, settings.workers and settings.workers * search.member.threads):
            from job.compute.tuning.trials import run_trials  # after `connect`, which sets what Ray reads on import

            return run_trials(search, encoding.result()[: search.fold_count], stored, count, deadline)
