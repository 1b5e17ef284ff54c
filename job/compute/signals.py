"""Ctrl-C, SIGTERM and SIGHUP become an exception, so that every `finally` runs."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(KeyboardInterrupt):
    """The process was asked to end."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.signal = number


@contextmanager
def stop_on_signals() -> Iterator[None]:
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        raise Stopped(number)

    with _handled_by(stop):
        try:
            yield
        except Stopped:
            raise
        except KeyboardInterrupt:  # while Ray waits, it puts a bare one in place of ours
            raise Stopped(received[0] if received else signal.SIGINT) from None
        except Exception:
            if received:  # a library that is interrupted while it loads raises an error of its own
                raise Stopped(received[0]) from None
            raise


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Let a short block finish before a signal takes effect."""
    received: list[int] = []
    with _handled_by(lambda number, frame: received.append(number)):
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [number for number in _SIGNALS if in_main_thread and not (is_nohup and number == signal.SIGHUP)]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
