"""What goes into a run's folder."""

import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from hct.report import Hold, Provenance, report_files
from hct.results import Results
from hct.results.scores import Scores
from job.compute.fitting import RayFits
from job.config.plan import Plan
from job.gate.judging import Judged
from job.predicting import Novelty
from job.store.decisions import promote_command
from job.store.manifest import Claim, FitCounts, FitRecord, Manifest, Verdict
from job.store.promotion import below
from job.store.runs import ANCHOR, ANCHOR_TOTALS, LANDMARKS, LEDGER, OOF, SCORES, VERDICT, checksum, json_bytes
from job.tables import table_bytes

_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "pyarrow", "ray")
_LEARNERS = ("tensorflow", "keras", "xgboost", "catboost", "lightgbm")


def output_files(plan: Plan, results: Results, judged: Judged) -> dict[str, bytes]:
    """Contents by path in the run's folder."""
    with ThreadPoolExecutor(1) as beside:
        report = beside.submit(copy_context().run, _report, plan, results, judged.verdict)
        return _model_and_tables(plan, results) | gate_files(judged) | report.result()


def gate_files(judged: Judged) -> dict[str, bytes]:
    files = {VERDICT: json_bytes(judged.verdict), LEDGER: table_bytes(judged.ledger.reset_index(), ".parquet")}
    if judged.anchor:
        files[ANCHOR] = table_bytes(judged.anchor.ledger.reset_index(), ".parquet")
        files[ANCHOR_TOTALS] = json_bytes(judged.anchor.totals)
    return files


def _model_and_tables(plan: Plan, results: Results) -> dict[str, bytes]:
    files = {f"model/{name}": data for name, data in results.bundle.files().items()}
    files[OOF] = table_bytes(results.oof, ".parquet")
    if results.landmark_table is not None:
        files[LANDMARKS] = table_bytes(results.landmark_table, ".parquet")
    if (test := plan.inputs.test) is not None:
        Novelty.report_on(results.bundle, test)
        answers = results.bundle.answer(test)
        files["predictions.parquet"] = table_bytes(answers.table(), ".parquet")
        files["submission.csv"] = table_bytes(answers.submission(), ".csv")
    files[SCORES] = json_bytes(results.scores)
    return files


def _report(plan: Plan, results: Results, verdict: Verdict) -> dict[str, bytes]:
    provenance = Provenance(
        run_id=plan.run_id,
        command=plan.settings.command_line(),
        version=version("hct-job"),
        input_hashes=plan.inputs.hashes,
        libraries=_library_versions(),
    )
    reasons = (*below(results.scores.score, plan.settings.min_score), *verdict.reasons)
    hold = Hold(reasons, promote_command(plan.url)) if reasons else None
    return report_files(results, provenance, hold)


def describe_start(plan: Plan) -> Claim:
    return Claim(
        run_id=plan.run_id,
        identity=plan.identity,
        synthetic=plan.inputs.cohort.synthetic,
        folds=plan.spec.folds + plan.spec.refit,
        repeats={fit.key.member: fit.key.repeat + 1 for fit in plan.fits},
        started_at=datetime.now(UTC),
    )


def describe_run(plan: Plan, runner: RayFits, started: float, files: Mapping[str, bytes]) -> Manifest:
    """`started` is the command's `time.monotonic`."""
    fits = runner.checkpoints
    reused = runner.reused
    return Manifest(
        run_id=plan.run_id,
        version=version("hct-job"),
        synthetic=plan.inputs.cohort.synthetic,
        score=Scores.model_validate_json(files[SCORES]).score,
        finished_at=datetime.now(UTC),
        command=plan.settings.command_line(),
        settings=plan.settings.masked(),
        identity=plan.identity,
        input_hashes=plan.inputs.hashes,
        libraries=_library_versions(),
        fits=FitCounts(trained=len(fits) - len(reused), reused=len(reused)),
        fit_records=tuple(
            FitRecord(
                **key._asdict(),
                **fit.placement.model_dump(),
                seconds=fit.result.seconds,
                device=fit.result.device,
                reused=key in reused,
            )
            for key, fit in fits.items()
        ),
        timing=runner.usage.timing(started),
        files={name: checksum(data) for name, data in files.items()},
    )


@cache
def _library_versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *_LEARNERS):
        for build in (name, f"{name}-cpu"):
            with suppress(PackageNotFoundError):
                found[name] = version(build)
    return found
