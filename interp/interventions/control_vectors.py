"""Control vectors in GGUF, as llama.cpp, repeng and VerifySteer's authors exchange them.

A file holds a tensor `direction.N` for each block N, which a reader adds to that block's output at
every token. It can say nothing else, so writing any other edit needs the caller's consent.
"""

import logging
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from pydantic import TypeAdapter
from torch import Tensor

from interp.arguments import checked
from interp.directions import Origin
from interp.errors import InterpError, first_line
from interp.extras import require
from interp.files import StrPath, write_atomically
from interp.interventions.edit import Edit, Step, load_edit
from interp.interventions.operations import (
    Add,
    AddKeepingNorm,
    Misdirect,
    Redirected,
    SetCoordinate,
)

log = logging.getLogger("interp")

ARCHITECTURE = "controlvector"
FORMAT_VERSION = "1"
"""Of the `interp.*` fields, which other readers ignore."""

_ORIGIN = TypeAdapter(Origin)


def is_gguf(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".gguf"


def read_any_edit(path: StrPath) -> Edit:
    """A control vector, an `edit.safetensors`, or the edit in a run's folder."""
    return read_control_vector(path) if is_gguf(path) else load_edit(path)


@checked
def read_control_vector(path: StrPath) -> Edit:
    """The edit that adds each of a file's vectors at every token, with strength 1."""
    gguf = require("gguf", "gguf")
    if not Path(path).is_file():
        raise InterpError(f"No such control vector: {path}. Name a GGUF file.")
    try:
        reader = gguf.GGUFReader(path)
        fields = {name: field.contents() for name, field in reader.fields.items()}
        _require_ours_to_read(path, fields)
        origin = _ORIGIN.validate_json(fields.get("interp.origin", "{}"))
        vectors = {_layer(path, t.name): _vector(path, t, gguf) for t in reader.tensors}
    except InterpError:
        raise
    except (ValueError, IndexError, KeyError, OverflowError, NotImplementedError) as error:
        raise InterpError(
            f"{path} is damaged or is not GGUF ({first_line(error)}); fetch or export it again."
        ) from error
    if len(widths := {len(vector) for vector in vectors.values()}) != 1:
        raise InterpError(f"{path} needs vectors of one width, and has widths {sorted(widths)}.")
    if lost := fields.get("interp.lost"):
        log.warning("%s is not the edit that it was made from. It lacks %s.", path, lost)
    return Edit({layer: Step(Add(vector)) for layer, vector in vectors.items()}, "all", origin)


@checked
def write_control_vector(
    edit: Edit, path: StrPath, *, lossy: bool = False, model_hint: str | None = None
) -> None:
    """Write an edit that adds vectors at every token, with its strength multiplied in.

    Args:
        lossy: Write any other edit too, as its bare directions. What is lost is logged, and is
            recorded in the file.
        model_hint: Tells a person which model the file is for. By default, the model's name.
    """
    gguf = require("gguf", "gguf")
    if not edit.steps:
        raise InterpError("This edit has no layers, so there is no vector to write.")
    parts = {layer: _as_vector(step) for layer, step in edit.steps.items()}
    if not all(vector.float().isfinite().all() for vector, _ in parts.values()):
        raise InterpError("This edit's vectors are NaN or overflow float32; lower its strength.")
    losses = list(dict.fromkeys(loss for _, of_step in parts.values() for loss in of_step))
    if edit.positions != "all":
        losses.append(f"the position rule {edit.positions!r} (a reader adds at every token)")
    lost = "; ".join(losses)
    if lost and not lossy:
        raise InterpError(
            f"GGUF holds only vectors to add, so this edit would lose {lost}. Keep it as "
            "safetensors, or accept the loss with --lossy or `lossy=True`."
        )

    fitted_on = edit.origin.model.name if edit.origin.model else "unknown"
    with TemporaryDirectory() as folder:  # The writer takes only a path.
        writer = gguf.GGUFWriter(draft := Path(folder, "draft.gguf"), ARCHITECTURE)
        writer.add_string(f"{ARCHITECTURE}.model_hint", model_hint or fitted_on)
        writer.add_uint32(f"{ARCHITECTURE}.layer_count", len(parts))
        writer.add_string("interp.format_version", FORMAT_VERSION)
        writer.add_string("interp.origin", _ORIGIN.dump_json(edit.origin).decode())
        if lost:
            writer.add_string("interp.lost", lost)
        for layer, (vector, _) in parts.items():
            writer.add_tensor(f"direction.{layer}", vector.detach().float().cpu().numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        write_atomically(path, draft.read_bytes())

    if lost:
        log.warning("%s is not this edit. It lacks %s.", path, lost)
    if 0 in edit.steps:
        log.warning(
            "llama.cpp cannot steer layer 0, and skips the whole of a file that has it. For "
            "llama.cpp, drop that layer with --layers or `edit.at(...)`."
        )


def _as_vector(step: Step) -> tuple[Float[Tensor, "d_model"], list[str]]:
    """What a file can hold of a step, and what it cannot."""
    operation, strength = step
    if type(operation) is Add:
        return strength * operation.direction, []
    # Unscaled, as VerifySteer's authors publish theirs: their runner takes α as an option.
    unscaled = [] if strength == 1 else [f"the strength {strength:g}"]
    if type(operation) is AddKeepingNorm:
        gate = [] if operation.gate is None else [f"the cosine gate {operation.gate:g}"]
        return operation.direction, [*unscaled, *gate, "the rescaling that keeps a state's norm"]
    if type(operation) is SetCoordinate or type(operation) is Misdirect:
        along = operation.along if isinstance(operation, Misdirect) else operation.direction
        target = "the target (each state moves by its own shortfall; a unit vector is left)"
        return along, [target, *unscaled]
    if type(operation) is Redirected:
        return operation.direction, ["how far each state moves (a unit vector is left)", *unscaled]
    raise InterpError(
        f"{type(operation).__name__} is not a move along one direction, so no part of it fits in "
        "GGUF; keep this edit as safetensors."
    )


def _require_ours_to_read(path: StrPath, fields: dict[str, Any]) -> None:
    if (found := fields.get("general.architecture")) != ARCHITECTURE:
        raise InterpError(
            f"{path} has the architecture {found!r}; give a control vector, not a model."
        )
    if (version := fields.get("interp.format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InterpError(f"{path} is in format {version}; upgrade interp to read it.")


def _layer(path: StrPath, name: str) -> int:
    if not (match := re.fullmatch(r"direction\.(0|[1-9][0-9]*)", name)):
        raise InterpError(f"{path} has a tensor {name!r}; a control vector has only direction.N.")
    return int(match[1])


def _vector(path: StrPath, tensor: Any, gguf: Any) -> Float[Tensor, "d_model"]:
    plain = tensor.data.dtype.kind == "f"  # numpy has no bfloat16, so that comes as bytes.
    values = tensor.data if plain else gguf.dequantize(tensor.data, tensor.tensor_type)
    # A copy, since the reader maps the file.
    vector = torch.from_numpy(np.array(values, dtype=np.float32)).squeeze()
    if vector.ndim != 1 or not vector.isfinite().all():
        raise InterpError(
            f"{tensor.name} in {path} is not one vector of finite numbers; export it again."
        )
    return vector
