"""What a run records about itself: `fits/plan.json` when it starts, and `manifest.json` when it is complete."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from hct.record import Record

FORMAT_VERSION = 4


class Claim(Record):
    """Ties a run's folder to one set of inputs and settings."""

    format_version: int = FORMAT_VERSION
    run_id: str
    identity: dict[str, JsonValue]  # all that bears on the results
    synthetic: bool
    folds: int
    repeats: dict[str, int]  # by member
    started_at: datetime


class Placement(Record):
    """Where a fit ran."""

    pool: Literal["cpu", "gpu"]  # whether Ray granted the actor a GPU, usable or not
    node: str  # Ray's node ID
    attempts: int  # above 1 if actors were lost


class FitRecord(Placement):
    member: str
    repeat: int
    fold: int
    seconds: float
    device: str  # what the library trained on
    reused: bool


class FitCounts(Record):
    trained: int
    reused: int


class Timing(Record):
    """Wall-clock seconds of the attempt that completed the run."""

    startup: float  # until the first fit begins
    fitting: float
    final: float  # from the end of the last fit to the writing of the manifest
    actors: int  # the most at one time
    busy_share: float | None  # the share of the actors' threads' time that went into fits; None without actors


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    run_id: str
    version: str
    synthetic: bool
    score: float | None
    finished_at: datetime
    command: str
    settings: dict[str, JsonValue]
    identity: dict[str, JsonValue]
    input_hashes: dict[str, str]
    libraries: dict[str, str]
    fits: FitCounts
    fit_records: tuple[FitRecord, ...]
    timing: Timing
    files: dict[str, str]  # path in the run's folder -> SHA-256
    parent: str | None = None  # the URL of the run that this one is a recalibration of


class Verdict(Record):
    """The contents of `gate.json`: how the run compared with the one that was the latest when it finished."""

    latest: str | None  # that run's name
    latest_finished_at: datetime | None
    compared: bool  # false for a first run, another study, or synthetic patients
    reasons: tuple[str, ...]  # to hold the run; none if it passed


class Latest(Record):
    run_id: str
