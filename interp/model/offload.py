"""Models that accelerate spreads over devices, or keeps partly in host memory or on disk.

An offloaded weight is a placeholder on the `meta` device. A hook on its layer fetches it for each
call, so both paths run such a model as they run any other. Only adapters need care.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import inf
from typing import Any

import torch
from accelerate.utils import convert_file_size_to_int
from torch import nn

from interp.errors import InterpError
from interp.model.hardware import choose_device, execution_device

STRATEGIES = ("auto", "balanced", "balanced_low_0", "sequential")

DeviceMap = str | dict[str, Any]
MemoryLimits = Mapping[int | str, int | str]


def check_device_map(device_map: DeviceMap | torch.device) -> DeviceMap | torch.device:
    if isinstance(device_map, str) and device_map not in STRATEGIES:
        raise InterpError(
            f"device_map is one of {list(STRATEGIES)}, not {device_map!r}; to name one device, "
            "use `device`."
        )
    if isinstance(device_map, dict):
        for place in set(device_map.values()) - {"disk"}:
            _require_present(place)
    return device_map


def in_bytes(limits: MemoryLimits) -> dict[int | str, int]:
    """The limits as accelerate wants them. A command line or a TOML file spells GPU 0 as "0"."""
    result = {}
    for name, size in limits.items():
        place = int(name) if str(name).isdecimal() else name
        if place != "cpu" and not isinstance(place, int):
            raise InterpError(f"max_memory names a GPU by its number, or 'cpu', not {name!r}.")
        _require_present(place)
        try:
            result[place] = convert_file_size_to_int(size)
        except ValueError:
            raise InterpError(f"max_memory takes sizes such as 20GiB, not {size!r}.") from None
    return result


def room(
    device_map: DeviceMap | torch.device, limits: Mapping[int | str, int] | None
) -> tuple[torch.device, float]:
    """Where a model that is so placed computes, and the most that its weights may take there."""
    if isinstance(device_map, torch.device):
        return device_map, inf
    places = {*map(str, device_map.values() if isinstance(device_map, dict) else limits or ())}
    device = choose_device("cpu" if places and places <= {"cpu", "disk"} else None)
    return device, 0 if "disk" in places else (limits or {}).get("cpu", inf)


def _require_present(place: int | str | torch.device) -> None:
    accelerator = torch.accelerator.current_accelerator() or torch.device("cuda")
    choose_device(f"{accelerator.type}:{place}" if isinstance(place, int) else place)


def is_offloaded(module: nn.Module) -> bool:
    return any(weight.is_meta for weight in module.parameters())


@contextmanager
def taking_an_adapter(module: nn.Module) -> Iterator[None]:
    """Within the block, PEFT leaves the model where it is, and puts each new weight where its
    layer computes. An adapter is small, so it stays there.

    Shown a device map, PEFT would place the model afresh, without the user's limits, and write
    the checkpoint out again.
    """
    device_map = vars(module).pop("hf_device_map", None)
    offloaded = [
        (part, name, weight)
        for part in module.modules()
        for name, weight in part.named_parameters(recurse=False)
        if weight.is_meta
    ]
    try:
        for part, name, weight in offloaded:
            blank = torch.full((), torch.nan, dtype=weight.dtype, device=execution_device(part))
            part._parameters[name] = nn.Parameter(blank.expand(weight.shape), requires_grad=False)
        yield
    finally:
        for part, name, weight in offloaded:
            part._parameters[name] = weight
        if device_map is not None:
            vars(module)["hf_device_map"] = device_map
