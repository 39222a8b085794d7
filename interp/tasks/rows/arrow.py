"""Parquet files and Hugging Face data sets, which both arrive as Arrow batches."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from interp.errors import InterpError, first_line
from interp.extras import require
from interp.tasks.rows.limits import check_size
from interp.tasks.rows.row import Row

logger = logging.getLogger(__name__)

_BATCH_ROWS = 256


def parquet_rows(path: Path, source: str) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            check_size(source, n_rows=file.metadata.num_rows)
            yield from _rows(file.iter_batches(_BATCH_ROWS, use_threads=False), source)
    except (pyarrow.ArrowException, OSError) as error:
        raise InterpError(
            f"{source}: not a readable Parquet file ({first_line(error)}); save it again"
        ) from None


def dataset_rows(name: str, config: str, split: str, source: str) -> Iterator[Row]:
    """A data set on the hub or in a folder. By default its test split, or its only one."""
    splits = _load(name, config, source)
    if not split:
        split = next(iter(splits)) if len(splits) == 1 else "test"
    if split not in splits:
        raise InterpError(
            f"{source}: has no split {split!r}; name one of {list(splits)}, as in"
            f" {name}:{config}:{next(iter(splits))}"
        )
    check_size(source, n_rows=len(splits[split]))
    if splits[split].info.builder_name == "csv":
        logger.warning(
            "%s: the datasets library turns CSV cells such as NA into blanks and 007 into 7; to"
            " keep them as text, name the CSV file itself",
            source,
        )
    return _rows(splits[split].with_format("arrow").iter(_BATCH_ROWS), source)


def _load(name: str, config: str, source: str) -> dict[str, Any]:
    try:
        datasets = require("datasets", "datasets")
    except InterpError as error:  # the cause may as well be a mistyped path
        raise InterpError(
            f"{source}: is not a file, so it is read as a data set. {error}"
        ) from None
    saved_to_disk = any(Path(name, file).exists() for file in ("state.json", "dataset_dict.json"))
    try:
        if saved_to_disk:
            loaded = datasets.load_from_disk(name)
        else:
            loaded = datasets.load_dataset(name, config or None)
    except Exception as error:  # datasets, the hub client and HTTP share no base class
        cause = " ".join(str(error).split())[:400]  # the list of configs is not on its first line
        problem = "not a data set" if Path(name).is_dir() else "no such file, nor a data set"
        raise InterpError(
            f"{source}: {problem} that loads ({cause}); give a file, or owner/name:config:split"
        ) from error
    return dict(loaded) if isinstance(loaded, dict) else {str(loaded.split or "test"): loaded}


def _rows(batches: Iterable[Any], source: str) -> Iterator[Row]:
    n_bytes = n_rows = 0
    for batch in batches:
        n_bytes += batch.nbytes  # a small file can unpack to any size
        check_size(source, n_bytes=n_bytes)
        for record in batch.to_pylist():
            n_rows += 1
            yield Row.of(record.items(), source, f"row {n_rows}")
