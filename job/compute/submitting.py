"""Sending a command to Ray's Jobs API, and following it."""

import logging
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hct.errors import InputError
from job.compute.entrypoint import CONFIG_NAME
from job.compute.environment import environment
from job.errors import ClusterError
from job.store.storage import read_bytes, redact

if TYPE_CHECKING:
    from ray.job_submission import JobDetails, JobSubmissionClient

log = logging.getLogger(__name__)

REQUEST_SECONDS = 60.0
OUTAGE_SECONDS = 120.0  # how long the cluster may stay out of reach while its job is followed
_POLL_SECONDS = 0.5
_COMMAND_NOT_FOUND = 127


@dataclass(frozen=True)
class Job:
    id: str
    address: str
    client: "JobSubmissionClient"


@contextmanager
def submitted(address: str, command: str, config: str | None) -> Iterator[Job]:
    """Start `command` on the head, in a folder that holds a copy of `config`. Ctrl-C or SIGTERM stops it."""
    job = Job(f"hct-{secrets.token_hex(6)}", address, _connect(address))
    try:
        with tempfile.TemporaryDirectory() as folder:
            if config:
                (Path(folder) / CONFIG_NAME).write_bytes(read_bytes(config))
            with _explained(address):
                runtime_env = {"working_dir": folder} if config else None
                job.client.submit_job(entrypoint=command, submission_id=job.id, runtime_env=runtime_env)
        log.info("Submitted %s to %s.", job.id, address)
        yield job
    except KeyboardInterrupt:
        # A scheduler that ends this process means the run, and its next attempt must not overlap with this one.
        with _explained(address):
            job.client.stop_job(job.id)
        log.info("Stopping %s. The same command resumes the run.", job.id)
        raise


def follow(job: Job, show: Callable[[str], None]) -> int:
    """Hand each line of the job's log to `show` as it appears, and return its exit code."""
    shown = 0
    while True:
        details, text = _poll(job)
        ended = details.status.is_terminal()
        end = len(text) if ended else text.rfind("\n") + 1
        for line in text[shown:end].splitlines():
            show(line)
        shown = max(shown, end)
        if ended:
            return _exit_code(job, details)
        time.sleep(_POLL_SECONDS)


def _poll(job: Job) -> tuple["JobDetails", str]:
    """The state and then the whole log, so that an ended job's log is complete. A stream would die in an outage."""
    deadline = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            with _explained(job.address):
                details = job.client.get_job_info(job.id)
                return details, job.client.get_job_logs(job.id)
        except ClusterError as error:
            if time.monotonic() > deadline:
                raise ClusterError(f"Lost track of {job.id}. The same command resumes the run. {error}") from error
        time.sleep(_POLL_SECONDS)


def _exit_code(job: Job, details: "JobDetails") -> int:
    code = details.driver_exit_code
    if code is None:
        reason = details.message or "It gave no reason."
        raise ClusterError(f"Ray reports {job.id} as {details.status}. The same command resumes the run. {reason}")
    if code == _COMMAND_NOT_FOUND:
        raise InputError("The cluster's head has no hct-job on its PATH. Install it on every node, or use the image.")
    return code if code >= 0 else 128 - code  # killed by a signal: as a shell reports it


def _connect(address: str) -> "JobSubmissionClient":
    if not address.startswith(("http://", "https://")):
        raise InputError(f"--address is {redact(address)!r}. Give the Jobs API's URL, such as http://head:8265.")
    with environment(RAY_API_SERVER_ADDRESS=address):  # or Ray's own variables would overrule the address
        from ray.job_submission import JobSubmissionClient

        class Client(JobSubmissionClient):
            def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
                return super()._do_request(method, endpoint, timeout=REQUEST_SECONDS, **options)  # Ray sets none

        for logger in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(logger).setLevel(logging.ERROR)
        with _explained(address):
            return Client(address)


@contextmanager
def _explained(address: str) -> Iterator[None]:
    from ray.exceptions import AuthenticationError

    try:
        yield
    except AuthenticationError as error:
        raise InputError(
            f"The server at {address} did not accept the token, or none was given. Set RAY_AUTH_TOKEN to the "
            "cluster's token, and check that --address is Ray's Jobs API. For a cluster without a token, set "
            "RAY_AUTH_MODE=disabled."
        ) from error
    except (OSError, RuntimeError, ValueError, KeyError) as error:  # the last two: an answer that is not Ray's
        raise ClusterError(
            f"No usable answer from Ray's Jobs API at {address}. Check --address (the dashboard's port, 8265 by "
            f"default) and that the cluster is up. {str(error)[:300]}"
        ) from error
