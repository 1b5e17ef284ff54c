"""What the page is made of. `templates/report.html` lays these out, and is handed no patient's row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hct.report.charts import Chart
from hct.report.tables import Table


@dataclass(frozen=True)
class Finding:
    question: str
    verdict: str
    detail: str = ""


@dataclass(frozen=True)
class Part:
    """Shown in the order of these fields. In print, the title and the lead stay with what follows them."""

    title: str = ""
    lead: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    items: Sequence[str] = ()  # a list with bullets
    note: str = ""


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    parts: Sequence[Part]


def tables_of(parts: Iterable[Part]) -> Iterator[Table]:
    return (table for part in parts for table in part.tables)


def sentences(*some: object) -> str:
    """Join the sentences that apply, so that a caller can write `condition and "A sentence."`."""
    return " ".join(sentence for sentence in some if isinstance(sentence, str) and sentence)
