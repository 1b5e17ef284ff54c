"""The tables of `--demo`."""

from hct.cohort.conventions import ID_COLUMN, KNOWN_FEATURES
from hct.synthetic import history_table, measurement_table
from job.tables import table_bytes

TRAIN_ROWS = 4_000
TEST_ROWS = 1_000


def demo_files() -> dict[str, bytes]:
    """The patients are always the same, so that --seed means what it does for a file."""
    train = history_table(TRAIN_ROWS, seed=1)
    test = history_table(TEST_ROWS, seed=2, first_id=TRAIN_ROWS)
    tables = {
        "train": train,
        "test": test[[ID_COLUMN, *KNOWN_FEATURES]],
        "measurements": measurement_table(TRAIN_ROWS, seed=1),
        "test_measurements": measurement_table(TEST_ROWS, seed=2, first_id=TRAIN_ROWS).query("time <= 0"),
    }
    return {role: table_bytes(table, ".parquet") for role, table in tables.items()}
