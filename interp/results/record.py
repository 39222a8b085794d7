"""What every result shares: it is frozen, and it goes to and from JSON."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from interp.errors import InterpError
from interp.files import StrPath, write_atomically
from interp.stats import Interval as Interval

# NaN, for "not measured", is stored as null.
Array = Annotated[
    NDArray[np.float64],
    PlainValidator(partial(np.array, dtype=float)),
    PlainSerializer(lambda array: array.round(6).tolist()),
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def write(self, path: StrPath) -> None:
        write_atomically(path, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def read(cls, path: StrPath) -> Self:
        try:
            content = Path(path).read_bytes()
        except OSError as error:
            raise InterpError(f"Cannot read {path} ({error.strerror}); check the path.") from error
        return cls.from_json(content.removeprefix(BOM_UTF8), source=path)

    @classmethod
    def from_json(cls, content: str | bytes, *, source: StrPath) -> Self:
        """The record in a file, or in a part of one. `source` names it in errors."""
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            # Every earlier version is still read, so one that is not known is a later one.
            for fault in error.errors():
                if fault["loc"][-1:] == ("format_version",) and type(fault["input"]) is int:
                    raise InterpError(
                        f"{source} is in format {fault['input']}, from a newer version; upgrade "
                        "interp to read it."
                    ) from error
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "the file"
            raise InterpError(
                f"{source} is damaged or is not a {cls.__name__.lstrip('_')} "
                f"({where}: {fault['msg']}); restore it, or run it again."
            ) from error


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table as plain text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
