import pytest

from hct.errors import spelled
from job.config.settings import as_flag


@pytest.fixture
def flags():
    """Messages name settings as the command line does."""
    with spelled(as_flag):
        yield
