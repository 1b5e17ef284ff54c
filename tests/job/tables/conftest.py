import logging

import pytest


@pytest.fixture
def logged(caplog, monkeypatch):
    """The readers' messages of one level, also after a command has taken the log over."""
    monkeypatch.setattr(logging.getLogger("job"), "propagate", True)
    caplog.set_level(logging.INFO, "job")
    return lambda level: [
        record.getMessage()
        for record in caplog.records
        if record.levelname == level and record.name.startswith("job.tables")
    ]
