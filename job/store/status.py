"""Where stored runs stand."""

import math
from datetime import datetime
from typing import Literal

from hct.errors import InputError
from hct.record import Record
from job.store import runs, storage
from job.store.decisions import Journal, RunRef, read_journal
from job.store.manifest import Claim, Manifest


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
    standing: Literal["latest", "held", "rolled back", "replaced"] | None = None
    since: datetime | None = None  # when it became the latest, or was held
    reasons: tuple[str, ...] = ()  # why
    manifest: Manifest | None = None


def find_statuses(url: str) -> list[Status]:
    """The run in `url`. For an output folder: newer runs than the latest by age, unfinished ones, then the latest."""
    if status := _status(url):
        if status.manifest:
            runs.verify(url, status.manifest)
        output, name = storage.split(url)
        try:
            return [_with_standing(status, name, read_journal(output))]
        except InputError:  # the reader may have access to this run alone
            return [status]
    journal = read_journal(url)
    if fault := journal.fault():
        raise InputError(f"The latest run cannot be read, and `hct-job promote` can name another. {fault}")
    with_files = {path.partition("/")[0] for path in storage.list_files(url)} | set(filter(None, [journal.pointer]))
    found = {name: _status(storage.join(url, name)) for name in sorted(with_files)}
    statuses = [_with_standing(status, name, journal) for name, status in found.items() if status]
    if not statuses:
        raise InputError(f"There is no run in {storage.redact(url)}. Name a run's folder, or an output folder.")
    statuses.sort(key=lambda status: status.manifest.finished_at.timestamp() if status.manifest else math.inf)
    if (live := journal.live) is None:
        return statuses
    newer = [run for run in statuses if run.manifest is None or run.manifest.finished_at > live.run.finished_at]
    return [*newer, *(run for run in statuses if run.standing == "latest")]


def _with_standing(status: Status, name: str, journal: Journal) -> Status:
    if status.manifest is None:
        return status
    run = RunRef.of(name, status.manifest)
    moves = journal.moves
    held = [decision for decision in journal.of_kind("held") if decision.run == run]

    def standing(word: str, since: datetime | None = None, reasons: tuple[str, ...] = ()) -> Status:
        return status.model_copy(update={"standing": word, "since": since, "reasons": reasons})

    if journal.live and journal.live.run == run:
        if moves and run.repeats(moves[-1].run):
            return standing("latest", moves[-1].at, moves[-1].reasons)
        if moves:
            return standing("latest", None, ("latest.json was changed by hand, or by an older release.",))
        return standing("latest", run.finished_at, ("latest.json names it.",))
    if journal.is_rolled_back(run):
        return standing("rolled back")
    if journal.has_been_latest(run):
        return standing("replaced")
    if held:
        return standing("held", held[-1].at, held[-1].reasons)
    verdict = runs.find_verdict(status.url, status.manifest)
    return standing("held", run.finished_at, verdict.reasons) if verdict and verdict.reasons else status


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
    return _unfinished(url, claim) if claim else None


def _unfinished(url: str, claim: Claim) -> Status:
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
