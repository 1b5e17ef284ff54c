"""Where stored runs stand, in words."""

from collections.abc import Sequence

from job.cli.summary import print_result
from job.cli.terminal import say, show_table
from job.store.decisions import promote_command
from job.store.status import Status


def print_statuses(statuses: Sequence[Status]) -> None:
    """Only the last run gets its tables, which would otherwise bury the reasons of a row of held nights."""
    for status in statuses:
        if status.manifest and status is statuses[-1]:
            print_result(status.url, status.manifest, "text", in_full=True)
        _print_standing(status)


def _print_standing(status: Status) -> None:
    if status.manifest is None:
        _print_progress(status)
        return
    since = f" since {status.since:%Y-%m-%d %H:%M:%S} UTC" if status.since else ""
    if status.standing == "latest":
        say(f"Run {status.run_id} is the latest{since}. {' '.join(status.reasons)}")
    elif status.standing == "held":
        say(f"Run {status.run_id} is held{since}:")
        for reason in status.reasons:
            say(f"  - {reason}")
        say(f"To make it the latest all the same: {promote_command(status.url)}")
    elif status.standing:
        say(f"Run {status.run_id} was {status.standing}, and is not the latest.")
    else:
        say(f"Run {status.run_id} is complete.")


def _print_progress(status: Status) -> None:
    label = " (synthetic patients)" if status.synthetic else ""
    say(f"Run {status.run_id}{label} is unfinished: {status.fits_stored} of {status.fits_planned} fits are stored.")
    say("If it is no longer running, its command resumes it.")
    show_table(
        ["Member", "Stored", "Planned"], [[member.name, member.stored, member.planned] for member in status.members]
    )
