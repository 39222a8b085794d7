"""The device and number format that this machine runs fastest."""

import torch

from interp.errors import InterpError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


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


def input_device(module: torch.nn.Module) -> torch.device:
    """Where inputs go. Offloaded weights have no device; accelerate moves inputs to them."""
    device = next(module.parameters()).device
    return torch.device("cpu") if device.type == "meta" else device
