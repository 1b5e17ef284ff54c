"""A stored run, fitted to another cohort's risk and published as a new run."""

import logging
import math
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version

from pydantic import JsonValue

from hct.recalibration import Recalibration, recalibrate
from hct.report import external_report_files
from hct.results.scores import GroupScore, Scores
from hct.results.validation import main_validation, outcome_scores
from hct.screening.ledger import ledger
from job.config.settings import Recalibrating
from job.evaluating import new_cohort, provenance_of
from job.predicting import Model, Novelty
from job.store import publishing, runs, storage
from job.store.decisions import RunRef, promote_command, settle
from job.store.destinations import place_of
from job.store.manifest import FORMAT_VERSION, Claim, FitCounts, Manifest, Timing
from job.tables import decode_table, fetch, table_bytes

log = logging.getLogger(__name__)


def recalibrate_run(model: Model, source: str, output: str, asked: Recalibrating, command: str) -> tuple[str, Manifest]:
    """The new run's URL and manifest. It becomes the latest only in a folder that has none."""
    started = time.monotonic()
    parent = runs.read_manifest(model.run)
    data = fetch(source)
    hashes = {"train": runs.checksum(data), **model.hashes}
    settings: JsonValue = asked.model_dump(mode="json", exclude={"run_id"}, exclude_defaults=True)
    identity: dict[str, JsonValue] = parent.identity | {
        "version": version("hct-job"),
        "data": dict(hashes),
        "recalibration": {"of": parent.files["model/index.json"], "settings": settings},
    }
    prefix = runs.SYNTHETIC if parent.synthetic else ""
    run_id = asked.run_id or f"{prefix}recalibrated-{runs.fingerprint(identity)[:12]}"
    url = storage.join(output, run_id)
    if (manifest := publishing.find_complete(url)) and manifest.identity != identity:
        raise publishing.name_taken(url, ["recalibration"])
    if manifest is None:
        table = decode_table(data, storage.redact(source), model.bundle.study.columns, asked.encoding)
        cohort = new_cohort(model, table, asked)
        Novelty.report_on(model.bundle, cohort.patients)
        found = recalibrate(model.bundle, cohort, parent.run_id)
        _tell(model, found)
        scores = _scores(Scores.model_validate_json(runs.read_output(model.run, parent, runs.SCORES)), found)
        provenance = provenance_of(run_id, command, hashes)
        files = {f"model/{name}": contents for name, contents in found.bundle.files().items()}
        files |= external_report_files([found.after], provenance, parent.synthetic, before=found.before.main)
        files[runs.OOF] = table_bytes(found.oof, ".parquet")
        files[runs.SCORES] = runs.json_bytes(scores)
        files[runs.LEDGER] = table_bytes(ledger(cohort).reset_index(), ".parquet")
        changed = {
            "format_version": FORMAT_VERSION,
            "run_id": run_id,
            "parent": storage.redact(place_of(model.run)),
            "version": version("hct-job"),
            "score": scores.score,
            "command": command,
            "identity": identity,
            "input_hashes": hashes,
            "fits": FitCounts(trained=0, reused=0),
            "fit_records": (),
            "timing": Timing(startup=0, fitting=0, final=time.monotonic() - started, actors=0, busy_share=None),
            "finished_at": datetime.now(UTC),
        }
        claim = Claim(
            run_id=run_id,
            identity=identity,
            synthetic=parent.synthetic,
            folds=0,
            repeats={},
            started_at=datetime.now(UTC),
        )
        publishing.claim(url, claim)

        def describe(published: Mapping[str, bytes]) -> Manifest:
            checksums = {name: runs.checksum(contents) for name, contents in published.items()}
            return parent.model_copy(update=changed | {"files": checksums})

        manifest = publishing.publish(url, files, describe)
        publishing.delete_fits(url, manifest)
    _promote_if_first(output, url, RunRef.of(run_id, manifest))
    return url, manifest


def _promote_if_first(output: str, url: str, run: RunRef) -> None:
    while (history := settle(output)).pointer is None and not history.damage:
        history.record("passed", run, ("It is a recalibration, and the folder had no latest run.",))
    if history.pointer != run.run_id:
        log.info("The latest run is unchanged. To make this one the latest: %s", promote_command(url))


def _tell(model: Model, found: Recalibration) -> None:
    for words, shift in found.shifts.items():
        log.info(
            "The hazard of %s is multiplied by %.2f, with a slope of %.2f.", words, math.exp(shift.level), shift.slope
        )
    if model.bundle.study.landmarks and not found.bundle.study.landmarks:
        cause = "The model is of format 3" if model.bundle.recipe.later else "The table lacks the history's columns"
        log.warning("%s, so the new run refuses predictions on later days.", cause)


def _scores(parent: Scores, found: Recalibration) -> Scores:
    """The parent's members and importances, with the cross-fitted figures of the new cohort."""
    after = main_validation([found.after])
    cohort = after.cohort
    by_cause: list[dict[str, object]] = []
    for evaluation in after.evaluations:
        overall = evaluation.overall
        by_cause.append(
            {
                "events": overall.events,
                "score": evaluation.score and evaluation.score.value,
                "concordance": overall.concordance and overall.concordance.value,
                "cross_validation": evaluation,
                "outside_validation": None,
                "comparisons": {},
                "landmarks": (),
                "outside_landmarks": (),
            }
        )
    groups = {group.name: GroupScore.of(group) for group in after.evaluations[0].groups}
    causes = {
        name: cause.model_copy(update=figures)
        for (name, cause), figures in zip(parent.causes.items(), by_cause, strict=False)
    }
    counts = {"patients": len(cohort), "left_out": cohort.left_out, "unused_columns": cohort.unused_columns}
    others = {"groups": groups, "causes": causes, "folds": found.oof["fold"].nunique(), "outside_unanswered": 0}
    outcomes = {"outcomes": outcome_scores([found.after]), "outside_outcomes": {}}
    return parent.model_copy(update=by_cause[0] | counts | others | outcomes)
