"""Call a Hugging Face model's blocks one at a time, with the arguments that it would pass them.

The model's own `forward` runs with stand-ins for its blocks. That costs almost nothing, and it
yields the embeddings, each block's arguments and masks, and the unembedding of any states. So
nothing here knows about RoPE, sliding windows or soft-capping, or about any one architecture.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from transformers import AttentionMaskInterface, DynamicCache
from transformers.masking_utils import causal_mask_function

from interp.engine.attention import BANDED
from interp.engine.matmul import fast_matmul, plain_linears
from interp.interventions.resident import on_device_of, send
from interp.model import HookedModel, HuggingFaceNetwork
from interp.model.hardware import execution_device

UNLIMITED = sys.maxsize

KeyValues = tuple[Tensor, Tensor]
Exchange = Callable[[Tensor, Tensor], KeyValues]
"""Takes the new tokens' keys and values, `[row head pos d_head]`, and returns all those to see."""

Arguments = list[dict[str, Any]]


class Interrupt(Exception):
    """Leaves a forward pass that has already produced what we came for."""


@dataclass(frozen=True, eq=False)
class Reach:
    """The keys that a layer's attention sees, by position alone."""

    allows: Callable[..., Tensor] | None
    """transformers' own rule, of (row, head, query, key). None if it is merely causal."""
    window: int
    needs_no_mask: bool
    """Whether whole sequences can be left to the causal kernel."""


class _Relay(DynamicCache):
    """A cache that stores nothing, and leaves attention's keys and values to an `Exchange`."""

    exchange: Exchange | None = None
    length_is_asked = False

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> KeyValues:
        assert self.exchange is not None
        return self.exchange(keys, values)

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        self.length_is_asked |= self.exchange is not None
        return 0


class _StandIn(nn.Module):
    """Takes a block's place, and does whatever its `forward` is set to."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        vars(self)["original"] = block  # Not a submodule.

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["original"], name)  # Some models read their blocks' settings.


class BlockRunner:
    def __init__(self, model: HookedModel, length_limit: int) -> None:
        assert isinstance(model.network, HuggingFaceNetwork)
        self.module, self.blocks = model.network.module, model.network.blocks
        self.n_layers, self.length_limit = model.n_layers, length_limit
        self._config, self._relay = self.module.config.get_text_config(), _Relay()
        self._stand_ins = {str(layer): _StandIn(block) for layer, block in enumerate(self.blocks)}
        self._names = [list(inspect.signature(type(b).forward).parameters)[2:] for b in self.blocks]
        self._linears = [plain_linears(block) for block in self.blocks]
        self.reaches = self._read_reaches()

    @property
    def counts_tokens(self) -> bool:
        """Whether a block has asked the cache for its length, which a tree does not have."""
        return self._relay.length_is_asked

    @property
    def device(self) -> torch.device:
        return execution_device(self.module)

    @property
    def can_slice_head(self) -> bool:
        """A wrapped, quantised or offloaded head is more than its weight, so it runs whole."""
        head = self.module.get_output_embeddings()
        return type(head) is nn.Linear and not head.weight.is_meta

    def prepare(
        self, tokens: Int[Tensor, "row pos"], positions: Int[Tensor, "row pos"]
    ) -> tuple[Float[Tensor, "row pos d_model"], Arguments]:
        """The first block's input, and every block's other arguments."""
        return self._record(tokens, **self._own_masks(positions))

    def mask(
        self,
        layer: int,
        visible: Bool[Tensor, "row pos key"],
        positions: Int[Tensor, "row pos 1"],
        key_positions: Int[Tensor, "#row 1 key"],
        dtype: torch.dtype,
    ) -> Float[Tensor, "row 1 pos key"]:
        """`visible` as an additive mask, within the layer's own reach, such as a sliding window."""
        if allows := self.reaches[layer].allows:
            first = torch.zeros_like(positions)
            visible = visible & allows(first, first, positions, key_positions)
        mask = torch.full_like(visible, torch.finfo(dtype).min, dtype=dtype)
        return mask.masked_fill_(visible, 0)[:, None]

    def run(
        self,
        layer: int,
        states: Float[Tensor, "row pos d_model"],
        arguments: Arguments,
        mask: Float[Tensor, "row 1 pos key"] | None,
        exchange: Exchange,
    ) -> Float[Tensor, "row pos d_model"]:
        self._relay.exchange = exchange
        config = self._config
        kernel = (
            BANDED if config._attn_implementation == "sdpa" and hasattr(mask, "bands") else None
        )
        try:
            with fast_matmul(states, self._linears[layer]), _attending_by(config, kernel):
                return self.blocks[layer](states, **arguments[layer] | {"attention_mask": mask})
        finally:
            self._relay.exchange = None

    def logits(
        self, states: Float[Tensor, "token d_model"], vocabulary: Int[Tensor, "vocab"] | None = None
    ) -> Float[Tensor, "token vocab"]:
        """Unembed the last block's output, for the whole vocabulary or for a few tokens."""
        blank = torch.zeros(1, len(states), dtype=torch.long, device=self.device)
        head = self.module.get_output_embeddings()
        with (
            self._standing_in(lambda *_, **__: states[None]),
            fast_matmul(states, plain_linears(head)),
        ):
            if vocabulary is None or not self.can_slice_head:
                logits = self.module(blank, **self._own_masks(blank)).logits[0]
                return logits if vocabulary is None else logits[:, on_device_of(logits, vocabulary)]
            rows = {name: w[on_device_of(w, vocabulary)] for name, w in head.named_parameters()}
            with _swapped(head._parameters, rows):
                return self.module(blank, **self._own_masks(blank)).logits[0]

    def _own_masks(self, positions: Int[Tensor, "row pos"]) -> dict[str, Any]:
        """Arguments that stop the model from building masks: it passes a 4D one on untouched."""
        return {
            "position_ids": send(positions, self.device),
            "attention_mask": torch.ones(1, 1, 1, 1, dtype=torch.bool, device=self.device),
            "past_key_values": self._relay,
            "use_cache": True,
        }

    def _read_reaches(self) -> list[Reach]:
        """Have the model hand its blocks the rules of their masks, in place of the masks."""
        AttentionMaskInterface.register(name := f"{self._config._attn_implementation} rule", _rule)
        with _attending_by(self._config, name):
            _, arguments = self._record(torch.zeros(1, 2, dtype=torch.long), use_cache=False)
        reaches = [call.get("attention_mask") for call in arguments]
        if not all(isinstance(reach, Reach) for reach in reaches):
            raise TypeError("not every block takes a mask of transformers' making")
        return reaches  # type: ignore[return-value]

    @torch.no_grad()
    def _record(self, tokens: Int[Tensor, "row pos"], **options: Any) -> tuple[Tensor, Arguments]:
        inputs: list[Tensor] = []
        arguments: Arguments = []

        def note(layer: int, states: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
            inputs.append(states)
            arguments.append(dict(zip(self._names[layer], args, strict=False)) | kwargs)
            if layer == self.n_layers - 1:
                raise Interrupt
            return states

        with self._standing_in(note), suppress(Interrupt):
            self.module(send(tokens, self.device), **options)
        return inputs[0], arguments

    @contextmanager
    def _standing_in(self, act: Callable[..., Tensor]) -> Iterator[None]:
        try:
            for layer, stand_in in enumerate(self._stand_ins.values()):
                vars(stand_in)["forward"] = partial(act, layer)
            with _swapped(self.blocks._modules, self._stand_ins):
                yield
        finally:
            for stand_in in self._stand_ins.values():
                vars(stand_in).pop("forward", None)


def _rule(
    *, mask_function: Any, config: Any, local_size: int | None = None, **options: Any
) -> Reach:
    causal = mask_function is causal_mask_function
    has_kernel = config._attn_implementation == "sdpa rule" and options.get("allow_is_causal_skip")
    return Reach(
        None if causal else mask_function, local_size or UNLIMITED, bool(causal and has_kernel)
    )


def _attending_by(config: Any, kernel: str | None) -> AbstractContextManager[None]:
    """The public setter would also change the configs beneath this one."""
    return _swapped(vars(config), {"_attn_implementation_internal": kernel} if kernel else {})


@contextmanager
def _swapped(registry: dict[str, Any], replacements: dict[str, Any]) -> Iterator[None]:
    originals = {name: registry[name] for name in replacements}
    try:
        registry.update(replacements)
        yield
    finally:
        registry.update(originals)
