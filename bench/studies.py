"""Whether `check` accepts each main outcome of each reference table at the first try, and counts it rightly.

REFERENCE_DATA=DIR python bench/studies.py [--renamed] [--verbose] [TABLE ...]

`study_cases.py` has the commands, and `study_counts.py` the counts that they are compared with. A refusal is right only
where the command would give a wrong number, or where over 1% of the outcome's events cannot be counted as recorded,
and only if its message names the column at fault.
It exits with 1 if any number or any refusal is wrong.
"""

import argparse
import logging
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

import click
from study_cases import Case, cases, table_names
from study_counts import Counts, Tally

from hct.errors import InputError, spelled
from job.cli.commands.check import check
from job.config.inputs import fetch_files
from job.config.plan import make_plan
from job.config.settings import as_flag
from job.config.sources import load_settings

MAY_REFUSE = 0.01  # the share of an outcome's events above which their loss is a reason to refuse
MUST_REFUSE = 0.1  # the share of undated events above which the others give a wrong number, however well counted
MESSAGE_SHOWN = 160  # characters


class Verdict(Enum):
    RIGHT = "right"
    RIGHTLY_REFUSED = "rightly refused"
    WRONG_NUMBER = "WRONG NUMBER"
    WRONGLY_REFUSED = "WRONGLY REFUSED"


def run_check(options: Sequence[str]) -> Counts | str:
    """What `check` finds with these options, or the message with which it refuses them."""
    try:
        with spelled(as_flag), check.make_context("check", list(options)) as context:
            settings = load_settings(context.params)
            plan = make_plan(settings, fetch_files(settings))
    except (InputError, click.UsageError) as error:
        return str(error).replace(options[options.index("--train") + 1], "the table")
    cause = plan.inputs.cohort.outcomes.cause
    return Counts(len(cause), int((cause == 1).sum()), int((cause > 1).sum()))


def loss_in_words(tally: Tally) -> str:
    """Empty unless so many events are in doubt that a refusal is right."""
    kinds = {"undated": tally.undated, "censored away": tally.censored_away, "flagged twice": tally.flagged_twice}
    lost = sum(kinds.values())
    if lost <= MAY_REFUSE * tally.recorded:
        return ""
    listed = " and ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
    return f"{listed} of {tally.recorded} events, {lost / tally.recorded:.1%}"


def judge(case: Case, found: Counts | str) -> tuple[Verdict, str]:
    """The verdict, and its grounds. A refusal comes without its message."""
    tally = case.tally
    reason = case.fault or loss_in_words(tally)
    if isinstance(found, str):
        if reason and set(case.culprits) & set(re.findall(r"[\w.]+\b", found)):
            return Verdict.RIGHTLY_REFUSED, reason
        if reason:
            return Verdict.WRONGLY_REFUSED, f"{reason}; it should name {' or '.join(case.culprits)}"
        return Verdict.WRONGLY_REFUSED, f"expected {tally.readings[0]}"
    if not tally.readings or tally.undated > MUST_REFUSE * tally.recorded:
        return Verdict.WRONG_NUMBER, f"{found}; {reason}"
    if found not in tally.readings:
        return Verdict.WRONG_NUMBER, f"{found}; expected {tally.readings[0]}"
    if reason:
        return Verdict.RIGHT, f"{found}; a refusal would be right too: {reason}"
    return Verdict.RIGHT, str(found)


def report(case: Case, is_verbose: bool) -> Verdict:
    found = run_check(case.options)
    verdict, grounds = judge(case, found)
    line = f"{verdict.value:<16} {case.title}: {grounds}"
    if isinstance(found, str):
        message = " ".join(found.split())
        line += f" | {message if is_verbose else message[:MESSAGE_SHOWN]}"
    if is_verbose:
        line += f"\n    hct-job check {shlex.join(case.options)}"
    print(line, flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="such as RT1801, competition or veteran")
    parser.add_argument("--renamed", action="store_true", help="give every column a meaningless name")
    parser.add_argument("--verbose", action="store_true", help="show each command, and the whole of each refusal")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(table_names()):
        parser.error(f"There is no table {', '.join(sorted(unknown))}. Choose from {', '.join(table_names())}.")

    logging.disable(logging.WARNING)
    totals: Counter[Verdict] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.tables or table_names():
            for case in cases(name, Path(scratch), arguments.renamed):
                totals[report(case, arguments.verbose)] += 1
    listed = ", ".join(f"{totals[verdict]} {verdict.value}" for verdict in Verdict)
    print(f"\nOf {totals.total()} cases: {listed}.")
    return 1 if totals[Verdict.WRONG_NUMBER] or totals[Verdict.WRONGLY_REFUSED] else 0


if __name__ == "__main__":
    raise SystemExit(main())
