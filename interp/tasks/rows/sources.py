"""Decide what a path or name refers to, and hand it to the reader for that format."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from interp.arguments import checked
from interp.errors import InterpError
from interp.tasks.rows.arrow import dataset_rows, parquet_rows
from interp.tasks.rows.delimited import delimited_rows
from interp.tasks.rows.json_text import json_rows
from interp.tasks.rows.limits import check_size
from interp.tasks.rows.row import Row
from interp.tasks.rows.workbook import workbook_rows

Source = str | os.PathLike[str]
"""A file, a data set's folder, or a data set on the hub: "owner/name[:config[:split]]"."""

_DATASET = re.compile(r"(?P<name>.+?)(?::(?P<config>[^:/\\]*)(?::(?P<split>[^:/\\]*))?)?")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@checked
def read_rows(
    source: Source, *, key_columns: Collection[str] = (), keep_broken: bool = False
) -> list[Row]:
    """Every row of a CSV, TSV, xlsx, JSON, JSON Lines or Parquet file, or of a data set.

    Args:
        source: The file or data set.
        key_columns: Names, in lower case with underscores, of which a header has at least one.
            They tell it from a title above it; a table with none of them gives headerless rows.
            Without them, the header is the first line that is as full as most.
        keep_broken: Give a JSON Lines file's broken lines as rows with a `fault`, not an error.
    """
    rows = list(iter_rows(source, key_columns, keep_broken=keep_broken))
    if 2 * sum(row.fault is None for row in rows) < len(rows):
        return read_rows(source, key_columns=key_columns)  # Not a few bad lines, so it is refused.
    return rows


def iter_rows(
    source: Source, key_columns: Collection[str], *, keep_broken: bool = False
) -> Iterator[Row]:
    """`read_rows`, one row at a time. There is at least one."""
    label, n_rows = os.fspath(source), 0
    try:
        for row in _rows(source, key_columns, keep_broken):
            if row.fault or any(value is not None for value in row.fields.values()):
                n_rows += 1
                check_size(label, n_rows=n_rows)
                yield row
    except OSError as error:
        raise InterpError(
            f"{label}: cannot be read ({error.strerror or error}); check the path and permissions"
        ) from None
    if not n_rows:
        raise InterpError(f"{label}: holds no rows; check that it is the file you meant")


def source_name(source: Source) -> str:
    """A name that is safe to publish: it gives away no local folder."""
    label = os.fspath(source)
    return label if _is_hub_name(source) else os.path.basename(os.path.abspath(label))


def _rows(source: Source, key_columns: Collection[str], keep_broken: bool) -> Iterator[Row]:
    label = os.fspath(source)
    path = Path(os.path.expanduser(label))
    if path.is_file():
        return _file_rows(path, label, key_columns, keep_broken)
    if dataset := _DATASET.fullmatch(os.path.expanduser(label)):
        name, config, split = dataset.groups("")
        if Path(name).is_dir() or _is_hub_name(source):
            return dataset_rows(name, config, split, label)
    raise InterpError(
        f"{label}: no such file; check the path (a hub data set is named owner/name:config)"
    )


def _is_hub_name(source: Source) -> bool:
    """False for whatever looks like a path, so that a typing mistake stays off the network."""
    if not isinstance(source, str) or os.path.exists(source):
        return False
    name = source.partition(":")[0]
    return (
        _HUB_NAME.fullmatch(name) is not None
        and re.search(r"[/:]", source) is not None
        and not re.search(r"\.[A-Za-z]{2,}\d?$", name)  # a file's ending, unlike "-v1.0"
        and not os.path.exists(name.partition("/")[0])
    )


def _file_rows(
    path: Path, label: str, key_columns: Collection[str], keep_broken: bool
) -> Iterator[Row]:
    check_size(label, n_bytes=path.stat().st_size)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            with _open_text(path, label) as file:
                yield from delimited_rows(file, label, key_columns)
        case ".json" | ".jsonl" | ".ndjson":
            with _open_text(path, label) as file:
                yield from json_rows(file, label, key_columns, keep_broken)
        case ".xlsx":
            yield from workbook_rows(path, label, key_columns)
        case ".parquet":
            yield from parquet_rows(path, label)
        case _:
            raise InterpError(
                f"{label}: unknown kind of file; save it as .csv, .tsv, .xlsx, .json, .jsonl or"
                " .parquet"
            )


@contextmanager
def _open_text(path: Path, label: str) -> Iterator[TextIO]:
    with path.open(encoding="utf-8-sig") as file:
        try:
            yield file
        except UnicodeDecodeError as error:  # Its bytes are those that were read last.
            at = cast(BinaryIO, file.buffer).tell() - len(error.object) + error.start
            line = path.read_bytes().count(b"\n", 0, at) + 1
            raise InterpError(
                f'{label}, line {line}: not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")'
            ) from None
