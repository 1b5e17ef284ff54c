"""Where stored runs stand."""

from typing import Literal

from hct.errors import InputError
from hct.record import Record
from job.store import runs, storage
from job.store.manifest import Manifest


class MemberStatus(Record):
    name: str
    stored: int
    planned: int


class Status(Record):
    url: str
    run_id: str
    state: Literal["complete", "unfinished"]
    synthetic: bool
    fits_stored: int
    fits_planned: int
    score: float | None = None
    members: tuple[MemberStatus, ...] = ()  # of an unfinished run
    manifest: Manifest | None = None


def find_statuses(url: str) -> list[Status]:
    """The run in `url`. For an output folder: runs that are unfinished or newer than the latest, then the latest."""
    if status := _status(url):
        return [status]
    found = {name: one for name in storage.list_names(url) if (one := _status(storage.join(url, name)))}
    if not found:
        raise InputError(f"There is no run in {storage.redact(url)}. Name a run's folder, or an output folder.")
    latest = found.pop(runs.find_latest(url) or "", None)
    if latest is None or latest.manifest is None:
        return [*found.values(), *filter(None, [latest])]
    since = latest.manifest.finished_at
    return [*(one for one in found.values() if one.manifest is None or one.manifest.finished_at > since), latest]


def _status(url: str) -> Status | None:
    if manifest := runs.find_manifest(url):
        return Status(
            url=url,
            run_id=manifest.run_id,
            state="complete",
            synthetic=manifest.synthetic,
            fits_stored=len(manifest.fit_records),
            fits_planned=len(manifest.fit_records),
            score=manifest.score,
            manifest=manifest,
        )
    claim = runs.find_claim(url)
    if claim is None:
        return None
    stored = set(storage.list_names(storage.join(url, runs.FITS)))
    members = []
    for name, repeats in claim.repeats.items():
        files = {runs.fit_file(name, repeat, fold) for repeat in range(repeats) for fold in range(claim.folds)}
        members.append(MemberStatus(name=name, stored=len(files & stored), planned=len(files)))
    return Status(
        url=url,
        run_id=claim.run_id,
        state="unfinished",
        synthetic=claim.synthetic,
        fits_stored=sum(member.stored for member in members),
        fits_planned=sum(member.planned for member in members),
        members=tuple(members),
    )
