"""A training run's progress on disk: its weights, its optimiser's state and its losses."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from interp.errors import InterpError
from interp.files import StrPath, write_atomically

SECONDS_BETWEEN_WRITES = 20.0
SUFFIX = ".checkpoint-v1.safetensors"


class Checkpoint:
    """Its file is named by a hash of `run`, so a run with other settings never picks it up."""

    def __init__(self, folder: StrPath, optimiser: torch.optim.Optimizer, *, run: object) -> None:
        self._path = Path(folder, hashlib.sha256(repr(run).encode()).hexdigest()[:16] + SUFFIX)
        self._optimiser, self._weights = optimiser, optimiser.param_groups[0]["params"]
        self._written = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._written >= SECONDS_BETWEEN_WRITES

    def write(self, losses: list[float]) -> None:
        tensors = {"losses": torch.tensor(losses, dtype=torch.float64)}
        for index, weight in enumerate(self._weights):
            state = {"weight": weight.detach(), **self._optimiser.state[weight]}
            tensors |= {f"{index}.{name}": value.contiguous() for name, value in state.items()}
        write_atomically(self._path, safetensors.torch.save(tensors, {"format_version": "1"}))
        self._written = time.monotonic()

    @torch.no_grad()
    def restore(self) -> list[float]:
        """Go back to the last step written, if there is one. Returns the losses so far."""
        if not self._path.exists():
            return []
        try:
            tensors = safetensors.torch.load(self._path.read_bytes())
        except SafetensorError as error:
            raise InterpError(f"{self._path} is damaged; remove it to train afresh.") from error
        losses = tensors.pop("losses").tolist()
        for key, value in tensors.items():
            index, name = key.split(".")
            weight = self._weights[int(index)]
            if name == "weight":
                weight.copy_(value)
            else:
                self._optimiser.state[weight][name] = value.to(weight.device)
        return losses


def discard_checkpoints(folder: Path) -> None:
    """Remove a finished run's checkpoints, and their folder if it holds nothing else."""
    for path in folder.glob(f"*{SUFFIX}"):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()
