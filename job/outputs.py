"""What goes into a run's folder."""

import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import pandas as pd

from hct.report import Provenance, render_report
from hct.results import Results
from hct.results.scores import Scores
from job.compute.fitting import RayFits
from job.config.plan import Plan
from job.store.manifest import Claim, FitCounts, FitRecord, Manifest
from job.store.runs import SCORES, checksum, json_bytes
from job.tables import table_bytes

_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "pyarrow", "ray")
_LEARNERS = ("tensorflow", "keras", "xgboost", "catboost", "lightgbm", "lifelines")


def output_files(plan: Plan, results: Results, predictions: pd.DataFrame | None) -> dict[str, bytes]:
    """Contents by path in the run's folder."""
    cohort = plan.inputs.cohort
    files = {f"model/{name}": data for name, data in results.bundle.files().items()}
    files["oof.parquet"] = table_bytes(results.oof, ".parquet")
    if predictions is not None:
        files["predictions.parquet"] = table_bytes(predictions, ".parquet")
        files["submission.csv"] = table_bytes(predictions[[cohort.study.id_column, "prediction"]], ".csv")
    files[SCORES] = json_bytes(results.scores)
    provenance = Provenance(
        run_id=plan.run_id,
        command=plan.settings.command_line(),
        version=version("hct-job"),
        input_hashes=plan.inputs.hashes,
        libraries=_library_versions(),
    )
    files["report.html"] = render_report(cohort, results, provenance).encode()
    return files


def describe_start(plan: Plan) -> Claim:
    return Claim(
        run_id=plan.run_id,
        identity=plan.identity,
        synthetic=plan.inputs.cohort.synthetic,
        folds=plan.spec.folds + plan.spec.refit,
        repeats={member.name: plan.spec.repeats * member.repeats for member in plan.spec.members},
        started_at=datetime.now(UTC),
    )


def describe_run(plan: Plan, runner: RayFits, started: float, files: Mapping[str, bytes]) -> Manifest:
    """`started` is the command's `time.monotonic`."""
    fits, reused = runner.checkpoints, runner.reused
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
        try:
            found[name] = version(name)
        except PackageNotFoundError:  # installed under another name, such as tensorflow-cpu
            continue
    return found
