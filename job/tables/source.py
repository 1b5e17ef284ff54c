"""What every format's reader is told about a file, and the refusals that they share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hct.cohort.parsing import limits
from hct.errors import InputError, setting
from job.errors import StorageError


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    expect: Collection[str] = ()  # column names, which tell the header from a title above it
    encoding: str = "utf-8"
    max_rows: int = limits.MAX_ROWS
    max_bytes: int = limits.MAX_BYTES

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError) as error:
            raise InputError(
                f"{setting('encoding', self.encoding)} is not an encoding. Use one such as utf-8, windows-1252 or "
                "utf-16."
            ) from error

    def check_rows(self, rows: int) -> None:
        if rows > self.max_rows:
            raise InputError(
                f"{self.name} has more than {self.max_rows:,} rows, which is the limit. Split it, or use a sample."
            )

    def check_columns(self, columns: int) -> None:
        if columns > limits.MAX_COLUMNS:
            raise InputError(
                f"{self.name} has {columns:,} columns, and the limit is {limits.MAX_COLUMNS:,}. Drop unused ones."
            )

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise InputError(
                f"{self.name} is larger than {self.max_bytes / 2**30:g} GiB unpacked, which is the limit. Split it, "
                "or drop columns."
            )

    def check_format_size(self, size: int, limit: int, kind: str) -> None:
        if size > limit:
            raise InputError(
                f"{self.name} unpacks to more than {limit // 2**20} MiB, which is the limit for "
                f"{kind}. Save it as CSV or Parquet."
            )

    def undecodable(self, row: int | None = None) -> InputError:
        return InputError(
            f"{self.name}{f', row {row}' if row else ''}: this is not {self.encoding.upper()} text. Name the file's "
            f"encoding, such as {setting('encoding', 'windows-1252')} for Excel's plain CSV or "
            f'{setting("encoding", "utf-16")} for its Unicode text, or save the table as "CSV UTF-8".'
        )

    @contextmanager
    def damage_reported(self, kind: str) -> Iterator[None]:
        """The libraries raise all sorts of errors on a damaged file. A failure of the storage is left as it is."""
        try:
            yield
        except (InputError, StorageError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno is not None:  # the libraries' own OSErrors have no number
                raise
            raise InputError(f"{self.name} is not a readable {kind} ({error}). Copy or export it again.") from error
