"""One record of a file, and its values as text or lists whatever the file's format."""

import ast
import json
import logging
import math
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from interp.errors import InterpError
from interp.tasks.rows.limits import check_nesting, text_fault
from interp.tasks.rows.names import ID_COLUMNS, column_name

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reformatted:
    """A spreadsheet cell that no longer holds what was typed, such as 1/2 stored as a date."""

    description: str


@dataclass(frozen=True)
class Row:
    """A record. Blank fields are None."""

    fields: Mapping[str, object]
    """Values by `column_name`. A table's cells are text; JSON and Parquet keep their types."""
    source: str
    place: str
    """Where a person would look for it: "line 7" or "row 7"."""
    headerless: bool = False
    """The table has no header, and the fields are named "1", "2" and so on."""
    fault: str | None = None
    """Why a line of a JSON Lines file could not be parsed. Such a row has no fields."""

    @classmethod
    def of(cls, named_values: Iterable[tuple[str, object]], source: str, place: str) -> "Row":
        fields: dict[str, object] = {}
        row = cls(fields, source, place)
        for name, value in named_values:
            if (column := column_name(name)) in fields:
                raise row.error(f"two columns are named {name!r}; rename or remove one")
            fields[column] = None if is_blank(value) else value
            if isinstance(value, dict | list):
                check_nesting(row.location, [value])
        return row

    @property
    def location(self) -> str:
        return f"{self.source}, {self.place}"

    def error(self, problem: str) -> InterpError:
        """An error that names this row, for the caller to raise."""
        return InterpError(f"{self.location}: {problem}")

    def find(self, *columns: str) -> str | None:
        """The first of these columns that the row has."""
        return next((column for column in columns if column in self.fields), None)

    def filled(self, *columns: str) -> list[str]:
        """Those of these columns in which the row holds something."""
        return [column for column in columns if self.fields.get(column) is not None]

    def one_of(self, *synonyms: str, quoted: bool = False) -> str | None:
        """The column that holds a value which goes by several names. They may not disagree.

        With `quoted`, the others may hold only a part of the first one's text.
        """
        first, *others = self.filled(*synonyms) or [""]
        for other in others:
            whole, part = (str(self.nested(column)).strip() for column in (first, other))
            if part != whole and not (quoted and part in whole):
                raise self.error(
                    f"`{first}` and `{other}` differ, and either could be meant; remove or rename"
                    f" one{' (a passage goes in `context`)' * quoted}"
                )
        return first or self.find(*synonyms)

    def text(self, column: str) -> str:
        """A field as text without surrounding space; empty if it is blank or absent."""
        return self.as_text(self.fields.get(column), column).strip()

    def texts(self, column: str) -> tuple[str, ...]:
        """A field that holds a text or a list of them, without the blank ones."""
        value = self.nested(column)
        parts = value if isinstance(value, list) else [value]
        return tuple(filter(None, (self.as_text(part, column).strip() for part in parts)))

    def as_text(self, value: object, what: str) -> str:
        """One of this row's values, or a part of one, as text."""
        if is_blank(value):
            return ""
        if isinstance(value, str):
            if fault := text_fault(value):
                raise self.error(f"{what!r} {fault}")
            return value
        if isinstance(value, int | float):
            return str(value)
        if isinstance(value, Reformatted):
            raise self.error(
                f"the spreadsheet stores {what!r} as {value.description}; format the column as"
                " Text and type the value again"
            )
        raise self.error(f"{what!r} holds {reprlib.repr(value)}; it should be text")

    def nested(self, column: str) -> object:
        """A field, with a list or mapping that was written into a cell as text read back."""
        value = self.fields.get(column)
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            text = self.text(column)
            for parse in (parse_json, _parse_python):  # pandas writes Python's spelling
                with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                    parsed = parse(text)
                    break
            else:
                return value
            check_nesting(self.location, parsed)
            return parsed
        return value


def with_ids(rows: Iterable[Row]) -> Iterator[tuple[Row, str]]:
    """Each row with its id, or else its number from 1. A repeat gets a suffix, as in "q7#2"."""
    uses: dict[str, int] = {}
    first_renamed, n_renamed = ("", ""), 0
    for number, row in enumerate(rows, 1):
        written = next(map(row.text, row.filled(*ID_COLUMNS)), "")
        if written and not uses:  # Numbers alone cannot clash, so they were not noted.
            uses = dict.fromkeys(map(str, range(1, number)), 1)
        item_id = base = written or str(number)
        while item_id in uses:  # the file may itself hold an id with such a suffix
            uses[base] += 1
            item_id = f"{base}#{uses[base]}"
        if written or uses:
            uses[item_id] = 1
        if item_id != base:
            first_renamed = first_renamed if n_renamed else (row.location, item_id)
            n_renamed += 1
        yield row, item_id
    if n_renamed:
        logger.warning("%s: repeats an id, so it becomes %r (%d in all)", *first_renamed, n_renamed)


def a_few(names: Sequence[str], count: int = 5) -> str:
    """A list that is short enough for a message."""
    return ", ".join(names[:count]) + f" and {len(names) - count} more" * (len(names) > count)


def _json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Python would keep the last of two values under one key, and lose the other."""
    if len(record := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {reprlib.repr(key)} twice")
    return record


# Decimals stay text, so that an option 1.50 does not become 1.5.
JSON_DECODER = json.JSONDecoder(parse_float=str, object_pairs_hook=_json_object)
parse_json = JSON_DECODER.decode


def _parse_python(text: str) -> object:
    """NumPy prints ['a' 'b'] with no commas, which Python would read as ['ab']."""
    return ast.literal_eval(_QUOTED.sub(lambda s: s[0] + ("," if s["next"] else ""), text))


# An unclosed text matches too, or the search would start again at each quotation mark in it.
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)(?=(?P<next>\s*["']))?""")


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))
