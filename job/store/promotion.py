"""Which run is the latest: decided after each run, or by the command `promote`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hct.errors import InputError
from job.store import runs, storage
from job.store.decisions import Journal, RunRef, settle
from job.store.manifest import Manifest, Verdict


@dataclass(frozen=True)
class Standing:
    """What became of a complete run. One that is `aside` has no fault, but another run stays the latest."""

    state: Literal["latest", "held", "aside"]
    reasons: tuple[str, ...] = ()


def conclude(
    output: str, run_id: str, manifest: Manifest, min_score: float | None, judge: Callable[[Journal], Verdict]
) -> Standing:
    """Make a complete run the latest, unless there is a reason not to. A repeat of the run comes to the same end.

    `judge` is asked only if the latest run is no longer the one that the run's `gate.json` speaks of.
    """
    run = RunRef.of(run_id, manifest)
    while True:
        journal = settle(output)
        standing = _decide(journal, run, manifest, min_score, judge)
        is_live = journal.live is not None and journal.live.run == run
        if standing.state == "aside" or (is_live and journal.moves):
            return standing
        if any(held.run == run and held.reasons == standing.reasons for held in journal.of_kind("held")):
            return standing
        if journal.record("held" if standing.state == "held" else "passed", run, standing.reasons):
            return standing


def promote(url: str) -> Journal:
    """Make the run in `url` the latest of its output folder, and return the journal as it was before."""
    if runs.find_manifest(url) is None and storage.read_optional(storage.join(url, runs.LATEST)):
        raise InputError(f"{storage.redact(url)} is an output folder. Name the folder of one of its runs.")
    manifest = runs.read_manifest(url)
    output, run_id = storage.split(url)
    run = RunRef.of(run_id, manifest)
    while True:
        journal = settle(output)
        if _is_deleted(journal, run):
            raise InputError(f"The run {run_id} is being deleted by `prune`. Promote another, or train it again.")
        runs.verify(url, manifest)  # after each reading, since a `prune` may have come and been cut short
        if manifest.synthetic and _may_be_real(journal):
            raise InputError(
                f"The run {run_id} was trained on synthetic patients, and never replaces a real one. "
                "To use it, name its own folder with --run."
            )
        if journal.record("promoted", run, ("It was chosen with `hct-job promote`.",)):
            return journal


def below(score: float | None, min_score: float | None) -> tuple[str, ...]:
    """The reason to hold a run for its score alone, if there is one."""
    if min_score is None or (score is not None and score >= min_score):
        return ()
    return (f"The score {'undefined' if score is None else f'{score:.4f}'} is below --min-score {min_score:g}.",)


def _decide(
    journal: Journal, run: RunRef, manifest: Manifest, min_score: float | None, judge: Callable[[Journal], Verdict]
) -> Standing:
    live = journal.live
    is_overridden = any(run.repeats(decision.run) for decision in journal.of_kind("promoted"))
    too_low = () if is_overridden else below(manifest.score, min_score)
    if live and live.run == run:
        return Standing("held", too_low) if too_low else Standing("latest")
    if aside := _reason_to_stand_aside(journal, run, manifest):
        return Standing("held", too_low) if too_low else Standing("aside", (aside,))

    verdict = runs.find_verdict(storage.join(journal.output, run.run_id), manifest)
    if not (too_low or (verdict and verdict.reasons)):
        if live and not _is_outranked(live.manifest, manifest):
            if verdict is None:
                return Standing("aside", ("It was never compared with the latest run.",))
            if live.run.finished_at > run.finished_at:
                return Standing("aside", ("The latest run is newer.",))
        seen = (live.run.run_id, live.run.finished_at) if live else (None, None)
        if verdict and (journal.damage or seen != (verdict.latest, verdict.latest_finished_at)):
            verdict = judge(journal)
    if reasons := (*too_low, *(verdict.reasons if verdict else ())):
        return Standing("held", reasons)
    if verdict and verdict.compared and (trained := journal.last_trained()):
        return Standing("latest", (f"It passed the checks against {trained.run.run_id}.",))
    return Standing("latest", ("There was no latest run of its study to compare it with.",))


def _reason_to_stand_aside(journal: Journal, run: RunRef, manifest: Manifest) -> str | None:
    if manifest.synthetic and _may_be_real(journal):
        return "A run on synthetic patients never replaces a real one."
    if _is_deleted(journal, run):
        return "It is being deleted by `prune`."
    if journal.live is None or _is_outranked(journal.live.manifest, manifest):
        return None
    if journal.is_rolled_back(run):
        return "A run with these data and settings was rolled back."
    return "It has been replaced." if journal.has_been_latest(run) else None


def _is_deleted(journal: Journal, run: RunRef) -> bool:
    """`prune` may also have finished with it since its manifest was read."""
    return run in journal.deleting or runs.find_manifest(storage.join(journal.output, run.run_id)) is None


def _is_outranked(latest: Manifest, candidate: Manifest) -> bool:
    return latest.synthetic and not candidate.synthetic


def _may_be_real(journal: Journal) -> bool:
    return journal.damage is not None or (journal.live is not None and not journal.live.manifest.synthetic)
