"""What a local attempt learns from one that was killed.

When memory runs out in a container, the kernel kills all of it, and nothing is left to try again with fewer actors. So
an attempt notes in the run's folder how it trains, and removes the note when it ends in any orderly way.
"""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from hct.errors import InputError
from hct.record import Record
from job.compute.cluster import memory_limit
from job.errors import StorageError
from job.store import runs, storage

log = logging.getLogger(__name__)

ALONE = 2  # attempts with one actor that are killed without storing a fit, after which memory cannot suffice


class Attempt(Record):
    actors: int  # the most that have run at once
    memory: int  # bytes; with another amount, an earlier attempt says nothing
    stored: int  # fits, when it began
    fruitless: int  # the attempts with one actor before it that stored nothing
    host: str
    process: tuple[int, float]  # its ID, and when it was created

    def is_running(self) -> bool:
        with suppress(psutil.Error):
            process = psutil.Process(self.process[0])
            is_same = self.host == socket.gethostname() and abs(process.create_time() - self.process[1]) < 1
            return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
        return False


@contextmanager
def attempt(url: str, stored: int) -> Iterator[tuple[int | None, Callable[[int], None]]]:
    """Gives the most actors to train with, if an attempt was killed, and a function that notes how many have run."""
    note = storage.join(url, runs.ATTEMPT)
    memory = memory_limit()
    last = runs.find_record(Attempt, note)
    allowed = None
    fruitless = 0
    if last and last.memory == memory and not last.is_running():
        allowed = max(1, last.actors // 2)
        fruitless = last.fruitless + 1 if last.actors == 1 and last.stored == stored else 0
        if fruitless >= ALONE:
            storage.remove(note)
            raise too_little_memory(f"The run was killed {ALONE} times while it trained one fit at a time")
        log.warning("The last attempt was killed, perhaps for lack of memory. This one trains %d at a time.", allowed)
    driver = psutil.Process()
    host = socket.gethostname()
    process = (driver.pid, driver.create_time())

    def note_actors(actors: int) -> None:
        record = Attempt(actors=actors, memory=memory, stored=stored, fruitless=fruitless, host=host, process=process)
        storage.write_bytes(note, runs.json_bytes(record))

    note_actors(1)
    try:
        yield allowed, note_actors
    finally:
        with suppress(InputError, StorageError):
            storage.remove(note)


def too_little_memory(what: str) -> InputError:
    return InputError(
        f"{what}, so {memory_limit() / 2**30:.1f} GiB of memory cannot suffice. Give the job more, or choose a "
        "smaller --preset; the same command continues from what is stored."
    )
