"""JSON and JSON Lines. One reader serves both, since files are often named as the other."""

import json
import re
import reprlib
from collections.abc import Collection, Iterator

from interp.errors import InterpError
from interp.tasks.rows.limits import check_nesting, too_deep
from interp.tasks.rows.row import JSON_DECODER, Row, column_name

# Files joined end to end keep their byte-order marks.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def json_rows(text: str, source: str, key_columns: Collection[str]) -> Iterator[Row]:
    n_rows = 0
    for line, value, is_whole_file in _values(text, source):
        if is_whole_file:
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


def json_lines_rows(text: str, source: str, key_columns: Collection[str]) -> Iterator[Row]:
    """Like `json_rows`, but a line that does not parse becomes a row with a `fault`."""
    try:
        rows = list(json_rows(text, source, key_columns))
    except InterpError:
        rows = [
            _line_row(line, source, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()
        ]
        if 2 * sum(row.fault is None for row in rows) < len(rows):
            raise  # Not a few bad lines, but another kind of file.
    return iter(rows)


def _line_row(line: str, source: str, number: int) -> Row:
    place = f"line {number}"
    try:
        return Row.of(JSON_DECODER.decode(line.lstrip("\ufeff")).items(), source, place)
    except (ValueError, AttributeError, RecursionError):
        return Row({}, source, place, fault="not a valid JSON object")


def _values(text: str, source: str) -> Iterator[tuple[int, object, bool]]:
    """Each top-level value, with its line and whether it is the only one."""
    line, previous_start = 1, 0
    first = found = _VALUE_START.search(text)
    while found:
        line += text.count("\n", previous_start, found.start())
        previous_start = found.start()
        try:
            value, end = JSON_DECODER.raw_decode(text, found.start())
        except RecursionError:
            raise too_deep(f"{source}, line {line}") from None
        except ValueError as error:
            raise _syntax_error(error, source, line) from None
        following = _VALUE_START.search(text, end)
        yield line, value, found is first and not following
        found = following


def _syntax_error(error: ValueError, source: str, line: int) -> InterpError:
    cause = str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    return InterpError(f"{source}, line {line}: not valid JSON ({cause}); correct it there")


def _unwrapped(value: object, source: str, key_columns: Collection[str]) -> object:
    """The list of records in a file such as {"version": 1, "data": [...]}."""
    if not isinstance(value, dict) or any(column_name(key) in key_columns for key in value):
        return value
    keys = [
        key
        for key, inner in value.items()
        if isinstance(inner, list) and inner and isinstance(inner[0], dict)
    ]
    if len(keys) > 1:
        raise InterpError(f"{source}: {keys} each hold rows; save the list you mean on its own")
    return value[keys[0]] if keys else value
