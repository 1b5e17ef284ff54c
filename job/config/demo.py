"""The tables of `--demo`."""

from hct.cohort.conventions import EVENT_COLUMN, TIME_COLUMN
from hct.synthetic import synthetic_table
from job.tables import table_bytes

TRAIN_ROWS = 6_000
TEST_ROWS = 1_000


def demo_files() -> dict[str, bytes]:
    """The patients are always the same, so that --seed means what it does for a file."""
    train = synthetic_table(TRAIN_ROWS, seed=1, early_events=True)
    test = synthetic_table(TEST_ROWS, seed=2, first_id=TRAIN_ROWS).drop(columns=[EVENT_COLUMN, TIME_COLUMN])
    return {"train": table_bytes(train, ".parquet"), "test": table_bytes(test, ".parquet")}
