"""The job: read -> describe the study -> split -> fit on Ray -> combine -> evaluate -> publish -> promote."""

import logging

from hct.training import train
from job.compute.fitting import RayFits, Watcher
from job.config.identity import users_changes
from job.config.inputs import Files, fetch_files
from job.config.plan import Plan, make_plan
from job.config.settings import Settings
from job.outputs import describe_run, describe_start, output_files
from job.predicting import Novelty
from job.store import publishing, storage
from job.store.manifest import Manifest

log = logging.getLogger(__name__)


def run_job(settings: Settings, started: float, watch: Watcher) -> tuple[str, Manifest]:
    """Do whatever is left of the run, and return its folder and manifest. `started` is a `time.monotonic`."""
    files = fetch_files(settings)
    # A named run is looked for before its tables are parsed: an older release may have accepted what this one refuses.
    run_id = settings.run_id
    manifest = find_complete(settings, files, run_id) if run_id else None
    if not (run_id and manifest):
        plan = make_plan(settings, files)
        run_id = plan.run_id
        manifest = publishing.find_complete(plan.url)
        if manifest is None:
            manifest = _train_and_publish(plan, started, watch)
    publishing.conclude(settings.output, run_id, manifest, passed(manifest, settings.min_score))
    return storage.join(settings.output, run_id), manifest


def find_complete(settings: Settings, files: Files, run_id: str) -> Manifest | None:
    """The manifest, if this very run is complete. Refuses a name that belongs to another run."""
    url = storage.join(settings.output, run_id)
    manifest = publishing.find_complete(url)
    if manifest and (changes := users_changes(manifest, settings, files.hashes)):
        raise publishing.name_taken(url, changes)
    return manifest


def passed(manifest: Manifest, min_score: float | None) -> bool:
    return min_score is None or (manifest.score is not None and manifest.score >= min_score)


def _train_and_publish(plan: Plan, started: float, watch: Watcher) -> Manifest:
    inputs = plan.inputs
    publishing.claim(plan.url, describe_start(plan))
    log.info("Run %s: %s", plan.run_id, inputs.cohort.in_words())

    fits = RayFits(plan, watch)
    results = train(inputs.cohort, plan.spec, plan.folds, fits, inputs.external)
    predictions = None
    if inputs.test is not None:
        Novelty.report_on(results.bundle, inputs.test)
        predictions = results.bundle.predict(inputs.test)

    outputs = output_files(plan, results, predictions)
    return publishing.publish(plan.url, outputs, lambda outputs: describe_run(plan, fits, started, outputs))
