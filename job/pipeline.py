"""The job: read -> describe the study -> split -> fit on Ray -> combine -> evaluate -> publish -> promote."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from hct.errors import InputError
from hct.results.description import Description
from hct.results.scores import Scores
from hct.training import train
from job.compute.cluster import HeadStart
from job.compute.fitting import RayFits, Watcher
from job.config.identity import users_changes
from job.config.inputs import Files
from job.config.plan import Plan, make_plan
from job.config.settings import Settings
from job.errors import StorageError
from job.gate.judging import judge
from job.outputs import describe_run, describe_start, output_files
from job.store import promotion, pruning, publishing, runs, storage
from job.store.decisions import Journal, read_journal
from job.store.faults import DiskFullError
from job.store.manifest import Manifest, Verdict

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finished:
    url: str
    manifest: Manifest
    standing: promotion.Standing


@dataclass(frozen=True)
class Command:
    """What the command line has set going."""

    started: float  # a `time.monotonic`
    watch: Watcher
    head_start: HeadStart


def run_job(settings: Settings, files: Files, command: Command) -> Finished:
    """Do whatever is left of the run."""
    # A complete run is looked for by its name first, since an older release may have read tables that this one refuses.
    plan = cache(lambda: make_plan(settings, files))
    run_id = settings.run_id or plan().run_id

    def finish() -> tuple[Manifest, promotion.Standing]:
        manifest = find_complete(settings, files, run_id) or _train_and_publish(plan(), command)
        return manifest, _promote(settings, run_id, manifest, plan)

    try:
        manifest, standing = finish()
    except DiskFullError:
        if not _prune(settings, run_id):
            raise
        log.warning("The disk was full. Now that old runs are deleted, the run goes on from what is stored.")
        manifest, standing = finish()
    _clean_up(settings, run_id, manifest)
    return Finished(storage.join(settings.output, run_id), manifest, standing)


def find_complete(settings: Settings, files: Files, run_id: str) -> Manifest | None:
    """The manifest, if this very run is complete. Refuses a name that belongs to another run."""
    url = storage.join(settings.output, run_id)
    manifest = publishing.find_complete(url)
    if manifest and settings.run_id and (changes := users_changes(manifest, settings, files.hashes)):
        raise publishing.name_taken(url, changes)
    return manifest


def _train_and_publish(plan: Plan, command: Command) -> Manifest:
    inputs = plan.inputs
    publishing.claim(plan.url, describe_start(plan))
    log.info("Run %s: %s", plan.run_id, inputs.cohort.in_words())

    command.head_start.wait()  # `train` looks through the loaded libraries, which can hang while Ray loads another
    description = Description(inputs.cohort)
    fits = RayFits(plan, command.watch, command.head_start, meanwhile=description.steps())
    results = train(inputs.cohort, plan.spec, plan.folds, fits, inputs.external, description)
    judged = judge(plan, results.scores, read_journal(plan.settings.output))
    outputs = output_files(plan, results, judged)
    return publishing.publish(plan.url, outputs, lambda outputs: describe_run(plan, fits, command.started, outputs))


def _promote(settings: Settings, run_id: str, manifest: Manifest, plan: Callable[[], Plan]) -> promotion.Standing:
    def judge_again(journal: Journal) -> Verdict:
        scores = runs.read_output(storage.join(settings.output, run_id), manifest, runs.SCORES)
        return judge(plan(), Scores.model_validate_json(scores), journal).verdict

    return promotion.conclude(settings.output, run_id, manifest, settings.min_score, judge_again)


def _clean_up(settings: Settings, run_id: str, manifest: Manifest) -> None:
    """A fault here is only a warning, because the exit code must say whether the run went live or was held."""
    try:
        publishing.delete_fits(storage.join(settings.output, run_id), manifest)
    except (InputError, StorageError) as error:
        log.warning("The run is complete, but old files were left in place. %s", error)
    _prune(settings, run_id)


def _prune(settings: Settings, run_id: str) -> bool:
    """Whether --keep has deleted a run. A fault here is only a warning too."""
    if not settings.keep:
        return False
    has_deleted = False
    try:
        for name in pruning.prune(settings.output, settings.keep, spare=[run_id]):
            log.info("Deleted the old run %s.", name)
            has_deleted = True
    except (InputError, StorageError) as error:
        log.warning("Old runs were left in place. %s", error)
    return has_deleted
