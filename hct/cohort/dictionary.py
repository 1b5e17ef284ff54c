"""What a data dictionary, or a file's own labels, say about the columns of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["number", "label"]


@dataclass(frozen=True)
class Entry:
    """What is said about one column. An empty field means that nothing is said. Codes are `spelling.label_key`s."""

    source: str = ""  # for people: "the dictionary" or "the file's labels"
    description: str = ""
    kind: Kind | None = None  # a quantity, or a category
    labels: Mapping[str, str] = field(default_factory=dict)  # a code -> its meaning in words
    unknown: tuple[str, ...] = ()  # the codes that always mean unknown
    # A quantity's codes for unknown. CIBMTR gives "99 Missing" for every quantity, also where 99 is a real
    # haemoglobin or follow-up time, so only the column's other values can tell whether the code is in use.
    perhaps_unknown: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()  # the codes that the dictionary calls unknown, and also contradicts
    has_unread_codes: bool = False  # they are listed in a form that cannot be read, which matters if they are used
    order: tuple[str, ...] = ()  # the levels of a factor, which have no codes
    unit: str = ""  # a unit of time is "days", "weeks", "months" or "years"

    def over(self, other: "Entry") -> "Entry":
        """This entry, with its gaps filled from the other. A code that either calls unknown is unknown."""
        return Entry(
            source=self.source or other.source,
            description=self.description or other.description,
            kind=self.kind or other.kind,
            labels={**other.labels, **self.labels},
            unknown=tuple(dict.fromkeys(self.unknown + other.unknown)),
            perhaps_unknown=tuple(dict.fromkeys(self.perhaps_unknown + other.perhaps_unknown)),
            doubtful=self.doubtful + other.doubtful,
            has_unread_codes=self.has_unread_codes and not other.labels,
            order=self.order or other.order,
            unit=self.unit or other.unit,
        )


@dataclass(frozen=True)
class Dictionary:
    """Entries by the `spelling.name_key` of their column. `Table.entry` looks one up by any spelling of the name."""

    entries: Mapping[str, Entry] = field(default_factory=dict)

    def over(self, other: "Dictionary") -> "Dictionary":
        """Both dictionaries as one. Where they differ, this one holds."""
        ours = {key: entry.over(other.entries.get(key, Entry())) for key, entry in self.entries.items()}
        return Dictionary({**other.entries, **ours})
