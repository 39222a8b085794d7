"""The device and number format that suit this machine, and where a model computes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor

from interp.errors import InterpError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

MOST_CPU_BYTES = 2**32
CGROUPS = Path("/sys/fs/cgroup")


def choose_device(device: str | torch.device | None) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        return accelerator or torch.device("cpu")
    present = ["cpu"]
    if accelerator:
        numbered = (f"{accelerator.type}:{n}" for n in range(torch.accelerator.device_count()))
        present += [accelerator.type, *numbered]
    if str(device) not in present:
        raise InterpError(f"There is no device {str(device)!r} here; choose from {present}.")
    return torch.device(device)


def choose_dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """The named format, or else the fastest. Emulated, bfloat16 is many times slower."""
    if isinstance(dtype, torch.dtype):
        return dtype
    if dtype is None:
        return torch.bfloat16 if _has_bfloat16(device) else torch.float32
    if dtype not in DTYPES:
        raise InterpError(f"dtype is one of {list(DTYPES)}, not {dtype!r}.")
    return DTYPES[dtype]


def default_dtype(
    saved: torch.dtype, device: torch.device, n_weights: int, max_bytes: float
) -> torch.dtype:
    """The format that a checkpoint was saved in, or float32, which holds either half exactly.

    bfloat16 would round away three bits of a float16 weight, and float16 the range of a bfloat16
    one. In float32 a result does not depend on its batch, which a CPU can often afford.
    """
    native = saved == torch.bfloat16 and _has_bfloat16(device)
    if device.type != "cpu":
        return saved if native or saved == torch.float16 else torch.float32
    # Emulated half precision is so slow that it is worth more of the memory to avoid it.
    room = min(host_bytes() * (0.5 if native else 0.75), max_bytes)
    return torch.float32 if torch.float32.itemsize * n_weights <= room else saved


def host_bytes() -> int:
    """The machine's memory, or the limit of the container or job. It ignores what is in use."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.partition(":/")[2])
            for level in (group, *group.parents):
                for file in (level / "memory.max", "memory" / level / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        limits.append(int((CGROUPS / file).read_text()))
    return min(limits)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def tolerance(module: torch.nn.Module) -> float:
    """The relative error that rounding can leave between two ways to compute one thing."""
    half = next(module.parameters()).dtype.itemsize < 4
    return 0.1 if half or vars(module).get("is_loaded_in_8bit") else 2e-3


def execution_device(module: torch.nn.Module) -> torch.device:
    """Where a module starts to compute. An offloaded one's weights are brought there to run."""
    for part in module.modules():
        device = getattr(vars(part).get("_hf_hook"), "execution_device", None)
        if device is not None:
            return torch.device(device)
        for weight in part.parameters(recurse=False):
            return weight.device
    return torch.device("cpu")


def spare_bytes(device: torch.device) -> int:
    """The memory that cached keys may take: half of what is free."""
    if device.type == "cuda":
        held_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return (torch.cuda.mem_get_info(device)[0] + held_unused) // 2
    return min(psutil.virtual_memory().available // 2, MOST_CPU_BYTES)


def to_host(parts: Sequence[Tensor]) -> Tensor:
    """Join tensors that may lie on several devices, and make the host wait for them only once."""
    return torch.cat([part.to(parts[0].device) for part in parts]).cpu()
