"""JSON and JSON Lines. One reader serves both, since files are often named as the other."""

import json
import logging
import re
import reprlib
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TextIO

from interp.errors import InterpError
from interp.tasks.rows.limits import check_nesting, too_deep
from interp.tasks.rows.names import column_name, is_metadata
from interp.tasks.rows.row import JSON_DECODER, Row
from interp.tasks.rows.tables import HEADER_SEARCH_LINES

logger = logging.getLogger(__name__)

# Files joined end to end keep their byte-order marks.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def json_rows(
    file: TextIO, source: str, key_columns: Collection[str], keep_broken: bool
) -> Iterator[Row]:
    top = islice(filter(None, (line.strip("\ufeff \t\n") for line in file)), HEADER_SEARCH_LINES)
    ends = [line[0] + line[-1] for line in top]
    file.seek(0)
    if not 1 < len(ends) <= 2 * ends.count("{}") or ends[0].startswith("["):  # not an object a line
        yield from _rows(file.read(), source, 1, key_columns)
        return
    for number, line in enumerate(file, 1):
        try:
            yield from _rows(line.rstrip(), source, number, None)
        except InterpError:
            if not keep_broken:
                raise
            yield Row({}, source, f"line {number}", fault="not a valid JSON object")


def _rows(text: str, source: str, line: int, key_columns: Collection[str] | None) -> Iterator[Row]:
    """The rows in a text that begins on `line`. Only a whole file comes with `key_columns`."""
    n_rows, found = 0, _VALUE_START.search(text)
    counted = 0
    while found:
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        value, end = _decode(text, found.start(), source, line)
        found = _VALUE_START.search(text, end)
        if key_columns is not None and not n_rows and not found:
            value = _unwrapped(value, source, key_columns)
        for record in value if isinstance(value, list) else [value]:
            n_rows += 1
            place = f"row {n_rows}" if isinstance(value, list) else f"line {line}"
            if not isinstance(record, dict):
                check_nesting(f"{source}, {place}", record)
                raise InterpError(
                    f"{source}, {place}: found {reprlib.repr(record)}; each row should be an"
                    ' object such as {"id": ...}'
                )
            yield Row.of(record.items(), source, place)


def _decode(text: str, start: int, source: str, line: int) -> tuple[object, int]:
    try:
        return JSON_DECODER.raw_decode(text, start)
    except RecursionError:
        raise too_deep(f"{source}, line {line}") from None
    except json.JSONDecodeError as error:
        at = line + text.count("\n", start, error.pos)
        cause = f"{error.msg.removesuffix(' at')} at line {at}, column {error.colno}"
    except ValueError as error:
        cause = str(error)
    raise InterpError(f"{source}, line {line}: not valid JSON ({cause}); correct it there")


def _unwrapped(value: object, source: str, key_columns: Collection[str]) -> object:
    """The list of records in a file such as {"version": 1, "data": [...]}."""
    if not isinstance(value, dict) or any(column_name(key) in key_columns for key in value):
        return value
    keys = [
        key
        for key, inner in value.items()
        if isinstance(inner, list) and inner and isinstance(inner[0], dict)
    ]
    if not keys:
        return value
    if len(keys) > 1:
        raise InterpError(f"{source}: {keys} each hold rows; save the list you mean on its own")
    if others := [key for key in value if key != keys[0] and not is_metadata(column_name(key))]:
        logger.warning(
            "%s: skipped %s beside the list of rows; copy into each row what it needs",
            source,
            others,
        )
    return value[keys[0]]
