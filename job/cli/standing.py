"""Where stored runs stand, in words."""

from job.cli.summary import print_result
from job.cli.terminal import say, show_table
from job.store.status import Status


def print_status(status: Status) -> None:
    if status.manifest:
        print_result(status.url, status.manifest, "text")
        return
    label = " (synthetic patients)" if status.synthetic else ""
    say(f"Run {status.run_id}{label} is unfinished: {status.fits_stored} of {status.fits_planned} fits are stored.")
    say("If it is no longer running, its command resumes it.")
    show_table(["Member", "Stored", "Planned"], [[one.name, one.stored, one.planned] for one in status.members])
