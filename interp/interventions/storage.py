"""An edit's file: safetensors, with `FIELD.N` for each field of the operation at layer N."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from interp.directions import Origin
from interp.errors import InterpError, first_line
from interp.files import StrPath, write_atomically
from interp.interventions.operations import (
    Add,
    AddKeepingNorm,
    AffineMap,
    Misdirect,
    Operation,
    Redirected,
    SetCoordinate,
)
from interp.interventions.positions import Positions

FORMAT_VERSION = "2"
"""2 added the position rule "after_first", and `redirected.N`."""
FILE_NAME = "edit.safetensors"

Kind = Literal["set", "misdirect", "add", "add_keeping_norm", "affine"]
KINDS: dict[Kind, type[Operation]] = {
    "set": SetCoordinate,
    "misdirect": Misdirect,
    "add": Add,
    "add_keeping_norm": AddKeepingNorm,
    "affine": AffineMap,
}

Steps = Mapping[int, tuple[Operation, float]]


class _Header(BaseModel):
    kinds: dict[int, Kind]
    strengths: dict[int, float]
    positions: Positions
    origin: Origin


def write(path: StrPath, steps: Steps, positions: Positions, origin: Origin) -> None:
    parts = {layer: _parts(operation) for layer, (operation, _) in steps.items()}
    header = _Header(
        kinds={layer: kind for layer, (kind, _) in parts.items()},
        strengths={layer: strength for layer, (_, strength) in steps.items()},
        positions=positions,
        origin=origin,
    )
    tensors = {
        f"{name}.{layer}": torch.as_tensor(value, dtype=torch.float32).cpu().contiguous().clone()
        for layer, (_, fields) in parts.items()
        for name, value in fields.items()
        if value is not None
    }
    metadata = {"format_version": FORMAT_VERSION, "edit": header.model_dump_json()}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def _parts(operation: Operation) -> tuple[Kind, dict[str, Any]]:
    if type(operation) is Redirected and type(operation.original) is not Redirected:
        kind, fields = _parts(operation.original)
        return kind, fields | {"redirected": operation.direction}
    for kind, built_in in KINDS.items():
        if type(operation) is built_in:
            return kind, vars(operation)
    name = type(operation).__name__
    raise InterpError(f"Cannot save {name}: an edit's file holds {list(KINDS)}.")


def read(path: StrPath) -> tuple[Steps, Positions, Origin]:
    source = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    if not source.is_file():
        raise InterpError(f"No such edit file: {source}. An audit saves one as {FILE_NAME}.")
    try:
        with safe_open(source, framework="pt") as file:
            metadata = file.metadata() or {}
        if "edit" not in metadata:
            raise InterpError(f"{source} holds no edit; use a run's {FILE_NAME}.")
        if (version := metadata["format_version"]) not in ("1", FORMAT_VERSION):
            raise InterpError(f"{source} is in edit format {version}; upgrade interp to read it.")
        header = _Header.model_validate_json(metadata["edit"])
        tensors = safetensors.torch.load(source.read_bytes())
        steps = {
            layer: (_operation(KINDS[kind], layer, tensors), header.strengths[layer])
            for layer, kind in header.kinds.items()
        }
    except (SafetensorError, ValidationError, KeyError, TypeError) as error:
        raise InterpError(
            f"{source} is damaged or is not an edit ({first_line(error)}); save it again."
        ) from error
    return steps, header.positions, header.origin


def _operation(kind: type[Operation], layer: int, tensors: Mapping[str, torch.Tensor]) -> Operation:
    suffix = f".{layer}"
    saved = {name.removesuffix(suffix): t for name, t in tensors.items() if name.endswith(suffix)}
    fields: dict[str, Any] = {name: t if t.ndim else t.item() for name, t in saved.items()}
    along = fields.pop("redirected", None)
    try:
        return kind(**fields) if along is None else Redirected(along, kind(**fields))
    except InterpError as error:
        raise TypeError(str(error).split(";")[0]) from error
