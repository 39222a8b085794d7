"""Pretend GPUs, on which device mistakes show without one.

Tensors stay on the CPU and their storage carries a label. As on CUDA, an operation that mixes
devices raises. Whatever would make the host wait, a fetch or a copy from the host, is logged,
and so is a copy that is only queued.
This shows where tensors are and when they move. It says nothing of kernels, memory or speed.
"""

import sys
import traceback

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
FETCHES = {"item", "tolist", "numpy", "nonzero", "unique", "equal", "masked_select"}
FETCHES |= {"__bool__", "__int__", "__float__", "__index__"}
TAKES_HOST_INDICES = {"__getitem__", "__setitem__", "index_put", "index_put_"}


def gpu(number):
    return torch.device("cuda", number)


def place_of(tensor):
    return getattr(tensor.untyped_storage(), "place", torch.device(tensor.device.type))


class PretendGPUs(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = []
        """The line that caused each wait."""
        self.queued = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name in ("__get__", "__set__"):
            attribute = func.__self__.__name__
            if name == "__get__" and attribute in ("device", "is_cpu"):
                return place_of(args[0]) if attribute == "device" else place_of(args[0]) == CPU
            return func(*args, **kwargs)
        if name == "cpu":
            return self._move(args[0], CPU)
        if name == "pin_memory":
            pinned = args[0].clone()
            pinned.untyped_storage().pinned = True
            return pinned
        if name == "to":
            return self._to(*args, **kwargs)

        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        places = {place_of(t) for t in tensors if t.dim() or place_of(t) != CPU}
        if name in TAKES_HOST_INDICES and (own := place_of(args[0])) != CPU:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            has_mask = any(isinstance(i, Tensor) and i.dtype == torch.bool for i in index)
            if CPU in places or has_mask or any(isinstance(i, list) for i in index):
                self._wait()
            places -= {CPU}
            assert places == {own}, f"{name} mixes {places}"
        elif name == "copy_":
            if CPU in places and len(places) > 1:
                self._wait()
            places = {place_of(args[0])}
        elif name == "_has_compatible_shallow_copy_type":
            return True
        assert len(places) <= 1, f"{name} mixes {places}"
        place = next(iter(places), CPU)
        if name in FETCHES and place != CPU:
            self._wait()
        if kwargs.get("device") is not None:
            place = _named(kwargs["device"])
            if place.type == "cuda":
                kwargs["device"] = CPU
                is_empty = isinstance(args and args[0], list) and not args[0]  # Nothing is copied.
                if name in ("tensor", "as_tensor") and not is_empty:
                    self._wait()
        result = func(*args, **kwargs)
        for leaf in tree_leaves(result) if place.type == "cuda" else ():
            if isinstance(leaf, Tensor):
                leaf.untyped_storage().place = place
        return result

    def _to(self, tensor, *args, **kwargs):
        place, dtype = place_of(tensor), tensor.dtype
        for wish in (*args, *kwargs.values()):
            if isinstance(wish, Tensor):
                place, dtype = place_of(wish), wish.dtype
            elif isinstance(wish, torch.dtype):
                dtype = wish
            elif wish is not None and not isinstance(wish, bool):
                place = _named(wish)
        moved = self._move(tensor, place, kwargs.get("non_blocking")).to(dtype)
        if place.type == "cuda":
            moved.untyped_storage().place = place
        return moved

    def _move(self, tensor, place, non_blocking=False):
        if place == place_of(tensor):
            return tensor
        if place.type == "meta":
            return tensor.to(place)
        if non_blocking and hasattr(tensor.untyped_storage(), "pinned"):
            self.queued.append(tensor.shape)
        elif CPU in (place, place_of(tensor)):
            self._wait()
        moved = tensor.clone()
        moved.untyped_storage().place = place
        return moved

    def _wait(self):
        callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        caller = next(frame for frame in callers if frame.f_code.co_filename != __file__)
        self.waits.append(f"{caller.f_code.co_filename}:{caller.f_lineno}")


def _named(device):
    device = gpu(device) if isinstance(device, int) else torch.device(device)
    return gpu(0) if device == torch.device("cuda") else device
