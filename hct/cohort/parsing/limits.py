"""The sizes past which a table is refused. docs/data.md states them."""

MAX_COLUMNS = 2_000
MAX_LEVELS = 1_000  # distinct labels in a feature
MAX_GROUPS = 100

# A table that is held in memory whole: training, test, folds, scoring, evaluation.
MAX_ROWS = 2_000_000
MAX_BYTES = 2 * 2**30

# A table of measurements, which is held whole too.
MAX_MEASUREMENT_ROWS = 5_000_000
MAX_MEASURED_VALUES = 60
MAX_MEASURED_LABELS = 8  # of a value that is no number

# A table that passes through in chunks: prediction.
MAX_STREAMED_ROWS = 20_000_000
MAX_STREAMED_BYTES = 20 * 2**30

# Unpacked. Workbooks and R's files are read a cell at a time, far more slowly than the other formats.
MAX_WORKBOOK_BYTES = 512 * 2**20
MAX_R_BYTES = 128 * 2**20  # each string takes hundreds of bytes while the file is parsed
