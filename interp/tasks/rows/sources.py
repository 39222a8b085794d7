"""Decide what a path or name refers to, and hand it to the reader for that format."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from interp.errors import InterpError
from interp.tasks.rows.arrow import dataset_rows, parquet_rows
from interp.tasks.rows.delimited import delimited_rows
from interp.tasks.rows.json_text import json_lines_rows, json_rows
from interp.tasks.rows.limits import check_size
from interp.tasks.rows.row import Row
from interp.tasks.rows.workbook import workbook_rows

Source = str | os.PathLike[str]
"""A file, a data set's folder, or a data set on the hub: "owner/name[:config[:split]]"."""

_DATASET = re.compile(r"(?P<name>.+?)(?::(?P<config>[^:/\\]*)(?::(?P<split>[^:/\\]*))?)?")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def read_rows(
    source: Source, *, key_columns: Collection[str] = (), keep_broken: bool = False
) -> list[Row]:
    """Every row of a CSV, TSV, xlsx, JSON, JSON Lines or Parquet file, or of a data set.

    `key_columns` are names, in `column_name`'s spelling, of which a header has at least one.
    They tell the header from a title above it; a table with none of them gives headerless rows.
    Without them, the header is the first line that is as full as most.
    With `keep_broken`, a JSON Lines file's broken lines are rows with a `fault`, not an error.
    """
    label = os.fspath(source)
    rows = []
    try:
        for row in _rows(source, key_columns, keep_broken):
            if row.fault or any(value is not None for value in row.fields.values()):
                rows.append(row)
                check_size(label, n_rows=len(rows))
    except OSError as error:
        raise InterpError(
            f"{label}: cannot be read ({error.strerror or error}); check the path and permissions"
        ) from None
    if not rows:
        raise InterpError(f"{label}: holds no rows; check that it is the file you meant")
    return rows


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
            return delimited_rows(_text(path, label), label, key_columns)
        case ".json" | ".jsonl" | ".ndjson":
            read = json_lines_rows if keep_broken else json_rows
            return read(_text(path, label), label, key_columns)
        case ".xlsx":
            return workbook_rows(path, label, key_columns)
        case ".parquet":
            return parquet_rows(path, label)
    raise InterpError(
        f"{label}: unknown kind of file; save it as .csv, .tsv, .xlsx, .json, .jsonl or .parquet"
    )


def _text(path: Path, label: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InterpError(
            f'{label}, line {line}: not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")'
        ) from None
