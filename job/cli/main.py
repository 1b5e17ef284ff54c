"""The `hct-job` command: finds subcommands, and turns errors into exit codes."""

import importlib
import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from hct.errors import FitError, InputError, spelled
from job.cli.logs import configure_logging
from job.cli.options import refuse_repeats
from job.compute.environment import environment, mounted_secrets
from job.compute.signals import Stopped, stop_on_signals
from job.config.settings import as_flag
from job.errors import BAD_INPUT, FAILED, ClusterError, StorageError

log = logging.getLogger(__name__)

RESUMABLE = ("run", "tune")

# The summaries are here so that `--help` imports no command.
COMMANDS = {
    "run": "Train, evaluate and publish.",
    "check": "Validate the inputs and print the plan; train nothing.",
    "submit": "Send a run to a cluster through Ray's Jobs API.",
    "status": "Show the progress or the result of a run.",
    "promote": "Make a complete run the latest: an override, or a rollback.",
    "prune": "Delete old runs, and never the latest.",
    "predict": "Score new patients with a stored run.",
    "evaluate": "Evaluate a stored run on a later cohort.",
    "recalibrate": "Fit a stored run's probabilities to another cohort, as a new run.",
    "serve": "A calculator in the browser for a stored run.",
    "score": "Compute the competition's metric for a submission.",
    "tune": "Search one member's parameters.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"job.cli.commands.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command:
            refuse_repeats(command, words, ctx)
        return name, command, words

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        configure_logging(os.environ.get("HCT_LOG_FORMAT"))
        try:
            with stop_on_signals(), environment(**mounted_secrets()), _tidy_libraries(), spelled(as_flag):
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except InputError as error:
            log.error("%s", error)
            ctx.exit(BAD_INPUT)
        except (FitError, StorageError, ClusterError) as error:
            log.error("%s", error)
            ctx.exit(FAILED)
        except Stopped as stop:
            advice = " The same command resumes the work." if ctx.invoked_subcommand in RESUMABLE else ""
            log.error("Stopped by %s.%s", signal.Signals(stop.signal).name, advice)
            ctx.exit(128 + stop.signal)
        except Exception:
            log.exception("Unexpected failure.")  # through the log, so that the traceback is redacted too
            ctx.exit(FAILED)


@contextmanager
def _tidy_libraries() -> Iterator[None]:
    """Keep the libraries' caches out of the home folder, and their chatter off the terminal."""
    with tempfile.TemporaryDirectory(prefix="hct-", ignore_cleanup_errors=True) as scratch:
        defaults = {"MPLCONFIGDIR": scratch, "KERAS_HOME": scratch, "TF_CPP_MIN_LOG_LEVEL": "3"}
        chosen = {name: os.environ.get(name, value) for name, value in defaults.items()}
        # The driver's sums must not depend on its machine's cores, and BLAS reads this when NumPy loads.
        with environment(**chosen, OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1"):
            yield


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="hct-job")
def main() -> None:
    """Predict event-free survival after a hematopoietic cell transplant, and evaluate it for every race group.

    Exit codes: 0 done; 1 failed, and a retry may help; 2 bad input or settings; 3 complete, but held back by
    --min-score or by the checks against the latest run.
    """
