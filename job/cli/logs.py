"""The log: plain lines or JSON lines on standard error, with credentials masked."""

import json
import logging
import sys
from datetime import UTC, datetime

from job.store.redaction import redact


class _Lines(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        message = redact(self.format(record))
        if self.as_json:
            message = json_line(record.levelname.lower(), message, **getattr(record, "fields", {}))
        elif record.levelno >= logging.WARNING:
            message = f"{record.levelname.capitalize()}: {message}"
        sys.stderr.write(message + "\n")  # looked up each time: a progress bar replaces it to stay below the log


def configure_logging(log_format: str | None) -> None:
    """Show the project's log, and nobody else's. `extra={"fields": {...}}` adds keys to a JSON line."""
    logging.getLogger().addHandler(_SILENCE)
    logging.captureWarnings(True)
    for package in ("job", "hct"):
        logger = logging.getLogger(package)
        logger.handlers = [_Lines(as_json=log_format == "json")]
        logger.setLevel(logging.INFO)
        logger.propagate = False


def json_line(level: str, message: str, **fields: object) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps({"time": time, "level": level, "message": message, **fields})


_SILENCE = logging.NullHandler()
