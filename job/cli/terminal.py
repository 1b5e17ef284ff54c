"""Results on standard output. Users' text is never read as markup."""

from collections.abc import Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table

from job.store.redaction import redact


def say(line: str) -> None:
    click.echo(_printable(redact(line)))


def show_table(header: Sequence[str], rows: Sequence[Sequence[str | int]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the rest right."""
    table = Table(box=box.SIMPLE_HEAD)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else _printable(cell) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 120
    console.print(table)


def number(value: float | None, digits: int = 4) -> str:
    return "undefined" if value is None else f"{value:z.{digits}f}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
