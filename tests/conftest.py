import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# As the program does: the libraries make many objects that last, and searching them for garbage slows every test.
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, the files that share trained runs go to one worker, and any other stays whole."""
    for item in items:
        if item.path.parent.name == "e2e":
            group = "tiny run"
        elif hasattr(item.module, "stored_run"):
            group = "stored runs"
        else:
            group = item.module.__name__
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def reference_data():
    """The folder that holds `competition/` and `registry/`."""
    if "REFERENCE_DATA" not in os.environ:
        pytest.skip("REFERENCE_DATA is not set")
    return Path(os.environ["REFERENCE_DATA"])
