"""Finding and reading stored runs."""

import hashlib
import json
from collections.abc import Mapping
from typing import TypeVar

from pydantic import JsonValue

from hct.errors import InputError
from hct.record import Record
from job.store import storage
from job.store.manifest import FORMAT_VERSION, Claim, Latest, Manifest, Verdict

R = TypeVar("R", bound=Record)

LATEST = "latest.json"
MANIFEST = "manifest.json"
SCORES = "scores.json"
SUMMARY = "summary.txt"
VERDICT = "gate.json"
DECISIONS = "_decisions"  # no run's name starts with an underscore
FITS = "fits"
CLAIM = f"{FITS}/plan.json"
ARCHIVE = f"{FITS}/outputs.zip"
ATTEMPT = f"{FITS}/attempt.json"
OOF = "oof.parquet"
LEDGER = "patients.parquet"
ANCHOR = "anchor.parquet"
ANCHOR_TOTALS = "anchor.json"
LANDMARKS = "landmarks.parquet"
SYNTHETIC = "synthetic-"  # starts the default name of a run on synthetic patients
SEARCHES, SEARCH = "tuning", "search.json"  # the folder of searches, and the file that marks each
# All that a run's folder can hold of its own.
OWN_NAMES = (
    *(MANIFEST, SCORES, VERDICT, FITS, OOF, LEDGER, ANCHOR, ANCHOR_TOTALS),
    *(LANDMARKS, "predictions.parquet", "submission.csv", "report.html", SUMMARY, "model", "tables"),
)


def resolve_run(url: str) -> str:
    """The URL of a complete run: `url` itself, or its latest run if it is an output folder."""
    if find_manifest(url):
        return url
    if latest := find_latest(url):
        url = storage.join(url, latest)
    read_manifest(url)
    return url


def read_manifest(url: str) -> Manifest:
    """The manifest of the run in the folder `url`, which must be complete."""
    if manifest := find_manifest(url):
        return manifest
    if find_claim(url):
        raise InputError(f"The run in {storage.redact(url)} is not complete. Wait for it, or run its command again.")
    raise InputError(
        f"There is no complete run in {storage.redact(url)}: it has neither {MANIFEST} nor {LATEST}. "
        "Name a run's folder, or the output folder of a run that passed."
    )


def read_output(url: str, manifest: Manifest, name: str, data: bytes | None = None) -> bytes:
    """One of a complete run's files, checked against the manifest. It is read unless it is given as `data`."""
    data = data or storage.read_optional(storage.join(url, name))
    if data is None or checksum(data) != manifest.files.get(name):
        raise InputError(
            f"{storage.redact(storage.join(url, name))} was changed or removed after its run was completed. "
            "Restore the file from a copy, or train again under another --run-id."
        )
    return data


def verify(url: str, manifest: Manifest) -> None:
    """Refuse a run whose files are not as they were published."""
    for name in manifest.files:
        read_output(url, manifest, name)


def fault(url: str) -> str | None:
    """Why the run in `url` does not open whole, if it does not."""
    try:
        verify(url, read_manifest(url))
    except InputError as error:
        return str(error)
    return None


def find_manifest(url: str) -> Manifest | None:
    return find_record(Manifest, storage.join(url, MANIFEST))


def find_claim(url: str) -> Claim | None:
    return find_record(Claim, storage.join(url, CLAIM))


def find_verdict(url: str, manifest: Manifest) -> Verdict | None:
    """A recalibration has none, nor has a run of format 1."""
    return Verdict.model_validate_json(read_output(url, manifest, VERDICT)) if VERDICT in manifest.files else None


def find_latest(output: str) -> str | None:
    """The name of the run that `latest.json` points to."""
    latest = find_record(Latest, storage.join(output, LATEST))
    return latest.run_id if latest else None


def fit_file(member: str, repeat: int, fold: int) -> str:
    """A stored fit's name, in the folder FITS."""
    return f"{member}-r{repeat}-f{fold}.fit"


def fit_paths(manifest: Manifest) -> list[str]:
    """The paths in a run's folder at which its fits were stored."""
    return [f"{FITS}/{fit_file(fit.member, fit.repeat, fit.fold)}" for fit in manifest.fit_records]


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def training_checksum(hashes: Mapping[str, str]) -> str | None:
    """Of the training table, together with its measurements if it has any."""
    if "measurements" in hashes:
        return checksum((hashes["train"] + hashes["measurements"]).encode())
    return hashes.get("train")


def fingerprint(identity: dict[str, JsonValue]) -> str:
    return checksum(json.dumps(identity, sort_keys=True).encode())


def json_bytes(record: Record) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"


def find_record(kind: type[R], url: str) -> R | None:
    """The record in a JSON file, or None if there is no such file."""
    data = storage.read_optional(url)
    if data is None:
        return None
    try:
        fields = json.loads(data)
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if not isinstance(version, int) or version <= FORMAT_VERSION:
            return kind.model_validate(fields)
    except ValueError as error:
        raise InputError(
            f"{storage.redact(url)} is damaged, or was not written by hct-job. Restore it, or move it away."
        ) from error
    raise InputError(
        f"{storage.redact(url)} has format_version {version}, and this hct-job reads up to {FORMAT_VERSION}. "
        "Install a newer hct-job."
    )
