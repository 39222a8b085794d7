"""The device and number format that this machine runs fastest, and where a model computes."""

from collections.abc import Sequence

import psutil
import torch
from torch import Tensor

from interp.errors import InterpError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

MOST_CPU_BYTES = 2**32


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
    """bfloat16 where the hardware multiplies it natively. Emulated, it is many times slower."""
    if isinstance(dtype, torch.dtype):
        return dtype
    if dtype is None:
        return torch.bfloat16 if _has_bfloat16(device) else torch.float32
    if dtype not in DTYPES:
        raise InterpError(f"dtype is one of {list(DTYPES)}, not {dtype!r}.")
    return DTYPES[dtype]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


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
