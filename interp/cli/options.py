"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import interp
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.model import HookedModel


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str
    """A hub name or a folder."""
    revision: str | None = None
    """The model's branch or commit on the hub."""
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    """By default float32 on a CPU where the weights fit easily, and otherwise as saved."""
    device: str | None = None
    """Such as cpu, cuda:1 or mps. By default, the accelerator if there is one."""
    device_map: str | None = None
    """Such as auto, to spread a large model over GPUs, then host memory, then disk."""
    max_memory: str | None = None
    """The most that the weights may take on each, such as 0=70GiB,1=70GiB,cpu=100GiB."""
    offload_folder: Path | None = None
    """For weights kept on disk that must be rewritten first, as most experts' are."""
    template_arguments: str | None = None
    """For the chat template, in JSON, such as '{"enable_thinking": false}'."""
    trust_remote_code: bool = False
    """Run code from the model's repository."""

    def load_model(self, adapter: str | None = None) -> "HookedModel":
        return interp.load(
            self.model,
            adapter=adapter,
            revision=self.revision,
            dtype=self.dtype,
            device=self.device,
            device_map=self.device_map,
            max_memory=memory_limits(self.max_memory) if self.max_memory else None,
            offload_folder=self.offload_folder,
            template_arguments=self.template_arguments,
            trust_remote_code=self.trust_remote_code,
        )


def memory_limits(text: str) -> dict[int | str, int | str]:
    limits = [part.strip().partition("=") for part in text.split(",")]
    if not all(place and size for place, _, size in limits):
        raise InterpError(f"--max-memory takes limits such as 0=70GiB,cpu=100GiB, not {text!r}.")
    return {place: size for place, _, size in limits}


def whole_numbers(text: str, option: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise InterpError(
            f"{option} takes whole numbers with commas between, not {text!r}."
        ) from None
