"""The journal of an output folder: which run became the latest and why, which were held, and which were deleted.

Each decision is a numbered file, written by a conditional create. A writer reads the journal, decides, and tries to
create the next number. If another writer took that number, it reads the journal again and decides anew. So no decision
is lost or based on an old state, and there is no lock for a killed process to leave behind.

`latest.json` is what readers follow. It is written after its decision, and a file `<number>.done` then says so. That
tells a crash between the two, which the next writer mends, from a pointer that was changed by hand, which stands.
"""

import re
import shlex
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from typing import Literal

from hct.errors import InputError
from hct.record import Record
from job.store import runs, storage
from job.store.faults import DiskFullError
from job.store.manifest import FORMAT_VERSION, Latest, Manifest

_SUMMARY = "summary.json"
_NUMBERED = re.compile(r"(\d{6,})\.json")


class RunRef(Record):
    """A complete run. Its name alone would not do, since a name can be used again once its run is deleted."""

    run_id: str  # the name of its folder
    fingerprint: str  # of its identity
    table: str | None  # see `runs.training_checksum`
    finished_at: datetime

    @staticmethod
    def of(run_id: str, manifest: Manifest) -> "RunRef":
        return RunRef(
            run_id=run_id,
            fingerprint=runs.fingerprint(manifest.identity),
            table=runs.training_checksum(manifest.input_hashes),
            finished_at=manifest.finished_at,
        )

    def repeats(self, other: "RunRef") -> bool:
        """Whether this is the other run, or was trained again under its name."""
        return (self.run_id, self.fingerprint) == (other.run_id, other.fingerprint)


Kind = Literal["passed", "promoted", "held", "deleting", "pruned", "spared"]  # the last two are of formats 2 and 3
_MOVES: tuple[Kind, ...] = ("passed", "promoted")  # of `latest.json`: after a run, and by the command `promote`


class Decision(Record):
    format_version: int = FORMAT_VERSION
    kind: Kind
    run: RunRef
    at: datetime
    reasons: tuple[str, ...] = ()
    replaced: RunRef | None = None  # the latest run until then
    files: tuple[str, ...] = ()  # only a `pruned` has these two
    checksums: dict[str, str] = {}


class Summary(Record):
    """A copy of the decisions so far, which saves reading each. It can be deleted."""

    decisions: dict[int, Decision]


@dataclass(frozen=True)
class Live:
    """A run that is the latest, or has been."""

    run: RunRef
    manifest: Manifest


@dataclass(frozen=True)
class Journal:
    output: str
    decisions: dict[int, Decision]  # by number, ascending
    pointer: str | None  # the run that is the latest, or will be once `settle` has finished a move
    live: Live | None  # None if there is no latest run, or it cannot be read
    damage: str | None  # why it cannot be read
    is_settled: bool
    names: frozenset[str]  # in the folder of decisions

    def of_kind(self, *kinds: Kind) -> list[Decision]:
        return [decision for decision in self.decisions.values() if decision.kind in kinds]

    @cached_property
    def moves(self) -> list[Decision]:
        return self.of_kind(*_MOVES)

    @cached_property
    def succession(self) -> list[RunRef]:
        """The runs that have been the latest, in that order."""
        return [run for move in self.moves for run in (move.replaced, move.run) if run]

    def has_been_latest(self, run: RunRef) -> bool:
        return any(map(run.repeats, self.succession))

    @cached_property
    def deleting(self) -> dict[RunRef, int]:
        """The runs that `prune` has not finished with, and the numbers of their decisions."""
        return {
            decision.run: number
            for number, decision in self.decisions.items()
            if decision.kind == "deleting" and f"{number:06}.done" not in self.names
        }

    def finish(self, run: RunRef) -> None:
        """Note that `prune` is done with a run. If it is restored from a backup, it then counts as any other."""
        if number := self.deleting.pop(run, None):
            with suppress(DiskFullError):
                storage.write_bytes(_url(self.output, number, "done"), b"\n")

    def fault(self) -> str | None:
        """Why the latest run cannot be used, with every file checked; and the way out."""
        fault = self.damage or (self.live and runs.fault(storage.join(self.output, self.live.run.run_id)))
        if fault and (previous := next(self.earlier(), None)):
            url = storage.join(self.output, previous.run.run_id)
            return f"{fault} The run before it opens: {promote_command(url)}"
        return fault or None

    def earlier(self) -> Iterator[Live]:
        """The runs that were the latest before the present one and still open, the last of them first."""
        for run in dict.fromkeys(reversed(self.succession)):
            url = storage.join(self.output, run.run_id)
            if run.run_id != self.pointer and run not in self.deleting and not runs.fault(url):
                yield Live(run, runs.read_manifest(url))

    def last_trained(self) -> Live | None:
        """The latest run or, since a recalibration knows only its own patients, the last sound trained run."""
        if not (self.live and self.live.manifest.parent):
            return self.live
        trained = (live for live in self.earlier() if not (live.manifest.parent or live.manifest.synthetic))
        return next((live for live in trained if not self.is_rolled_back(live.run)), self.live)

    def summarize(self) -> None:
        if self.of_kind("deleting"):
            summary = Summary(decisions=self.decisions)
            with suppress(DiskFullError):
                storage.write_bytes(storage.join(self.output, runs.DECISIONS, _SUMMARY), runs.json_bytes(summary))

    def rolled_back(self) -> list[RunRef]:
        """The runs that someone has put an older one in place of, and that have not been the latest since."""
        steps = [*self.succession, self.live.run] if self.live else self.succession  # the pointer may have been edited
        rejected: list[RunRef] = []
        for before, after in pairwise(steps):
            rejected = [run for run in rejected if run.fingerprint != after.fingerprint]
            if after.finished_at < before.finished_at:
                rejected.append(before)
        return rejected

    def is_rolled_back(self, run: RunRef) -> bool:
        return any(run.fingerprint == rejected.fingerprint for rejected in self.rolled_back())

    def record(self, kind: Kind, run: RunRef, reasons: tuple[str, ...] = ()) -> bool:
        """Add a decision. False means that another writer has decided something since this journal was read."""
        is_move = kind in _MOVES
        replaced = self.live.run if self.live and is_move else None
        decision = Decision(kind=kind, run=run, at=datetime.now(UTC), reasons=reasons, replaced=replaced)
        number = next(reversed(self.decisions), 0) + 1
        url = _url(self.output, number, "json")
        data = runs.json_bytes(decision)
        # A create that is retried after its answer was lost finds its own file.
        if not storage.create_bytes(url, data) and storage.read_optional(url) != data:
            return False
        if is_move:
            settle(self.output, self)
            return True
        # The latest run is as it was, so this journal can go on to the next decision without being read again.
        self.decisions[number] = decision
        if kind == "deleting":
            self.deleting[run] = number
        return True


def read_journal(output: str, earlier: Journal | None = None) -> Journal:
    """Writes nothing. A decision never changes, so those in an `earlier` reading are not read again."""
    names = set(storage.list_names(storage.join(output, runs.DECISIONS)))
    known = earlier.decisions if earlier else {}
    if _SUMMARY in names and not earlier:
        with suppress(InputError):
            summary = runs.find_record(Summary, storage.join(output, runs.DECISIONS, _SUMMARY))
            known = summary.decisions if summary else {}

    def read(number: int) -> Decision | None:
        return known.get(number) or runs.find_record(Decision, _url(output, number, "json"))

    numbers = sorted(int(found[1]) for name in names if (found := _NUMBERED.fullmatch(name)))
    with ThreadPoolExecutor(8) as threads:
        stored = threads.map(read, numbers)
        decisions = {number: decision for number, decision in zip(numbers, stored, strict=True) if decision}

    pointer = live = damage = None
    try:
        pointer = runs.find_latest(output)
    except InputError as error:
        damage = str(error)
    last = _last_move(decisions)
    is_settled = not last or (pointer is not None and f"{last:06}.done" in names)
    if last and not is_settled:
        pointer, damage = decisions[last].run.run_id, None
    if pointer:
        url = storage.join(output, pointer)
        try:
            if runs.find_manifest(url) or not pointer.startswith(runs.SYNTHETIC):  # nobody misses a demo
                manifest = runs.read_manifest(url)
                live = Live(RunRef.of(pointer, manifest), manifest)
        except InputError as error:
            damage = str(error)
    return Journal(output, decisions, pointer, live, damage, is_settled, frozenset(names))


def settle(output: str, earlier: Journal | None = None) -> Journal:
    """The journal, once `latest.json` follows it."""
    journal = read_journal(output, earlier)
    written = _last_move(journal.decisions) if journal.is_settled else None
    # Look again after each write: a slow writer may have overwritten the pointer of a later decision.
    while (last := _last_move(journal.decisions)) is not None and last != written:
        latest = Latest(run_id=journal.decisions[last].run.run_id)
        storage.write_bytes(storage.join(output, runs.LATEST), runs.json_bytes(latest))
        storage.write_bytes(_url(output, last, "done"), b"\n")
        journal = read_journal(output, journal)
        written = last
    return journal


def promote_command(url: str) -> str:
    return shlex.join(["hct-job", "promote", "--run", storage.redact(url)])


def _last_move(decisions: dict[int, Decision]) -> int | None:
    return max((number for number, decision in decisions.items() if decision.kind in _MOVES), default=None)


def _url(output: str, number: int, suffix: str) -> str:
    return storage.join(output, runs.DECISIONS, f"{number:06}.{suffix}")
