"""Copies of constant tensors on the devices that use them.

An ordinary copy from the host makes it wait until an accelerator has caught up, so a loop over
layers must not repeat one. A model can span several devices, and which one a layer needs is known
only when its states arrive.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from interp.interventions.operations import Operation, Redirected

Kind = TypeVar("Kind", bound=Operation)

_copies = WeakIdKeyDictionary()


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor.to(device)`. From pinned memory, CUDA queues the copy and the host goes on."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def on_device_of(states: Tensor, constant: Tensor) -> Tensor:
    """`constant` on the device of `states`. It is copied once, so it must never change."""
    device = states.device
    if constant.device == device:
        return constant
    return _once(constant, device, partial(send, constant, device))


def operation_on_device_of(states: Tensor, operation: Kind) -> Kind:
    """`operation`, with its vectors on the device of `states`."""
    device = states.device
    if operation.direction.device == device and not isinstance(operation, Redirected):
        return operation

    def move() -> Kind:
        moved = copy(operation)
        for name, value in vars(operation).items():
            if isinstance(value, Tensor):
                vars(moved)[name] = send(value, device)
            elif isinstance(value, Operation):
                vars(moved)[name] = operation_on_device_of(states, value)
        return moved

    return _once(operation, device, move)


def _once(original: object, device: torch.device, make: Callable[[], Any]) -> Any:
    copies = _copies.setdefault(original, {})
    if device not in copies:
        with torch.inference_mode(False):  # A later pass may carry gradients.
            copies[device] = make()
    return copies[device]
