"""The two kinds of network that a `HookedModel` can wrap, behind one interface."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from inspect import signature
from typing import Any, Protocol

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from interp.errors import InterpError
from interp.interventions import resid_post
from interp.model.hardware import execution_device, tolerance

Points = Mapping[str, nn.Module]

# For any adapter, PEFT imports bitsandbytes, which asks for the CPU kernel that we switch off.
logging.getLogger("bitsandbytes.backends.cpu.ops").addFilter(
    lambda record: "gemm_4bit_forward" not in record.getMessage()
)


def resid_pre(layer: int) -> str:
    return f"blocks.{layer}.hook_resid_pre"


def has_adapter(module: nn.Module) -> bool:
    return bool(getattr(module, "peft_config", None))


class Network(Protocol):
    module: Any
    n_layers: int
    d_model: int
    n_embeddings: int
    context_length: int | None
    stop_tokens: int | list[int] | None

    @property
    def takes_left_padding(self) -> bool: ...

    def embed(self, tokens: Int[Tensor, "pos"]) -> Float[Tensor, "pos d_model"]: ...

    def logits(
        self, tokens: Int[Tensor, "batch pos"], mask: Int[Tensor, "batch pos"], points: Points
    ) -> Float[Tensor, "batch pos vocab"]:
        """Run the network, passing its residual stream through the named `points`."""


class HuggingFaceNetwork:
    """A causal language model. It carries our hooks during a call, and at no other time."""

    def __init__(self, module: Any) -> None:
        self.module = module
        config = module.config.get_text_config()
        stacks = [
            child
            for child in module.modules()
            if isinstance(child, nn.ModuleList) and len(child) == config.num_hidden_layers
        ]
        reads_ahead = module.config.is_encoder_decoder or (
            config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
            and not getattr(config, "is_decoder", False)
        )
        if not stacks or module.get_output_embeddings() is None or reads_ahead:
            raise InterpError(
                f"{type(module).__name__} is not a causal language model with one stack of "
                "blocks; give a decoder-only model, with its output layer."
            )
        self.n_layers: int = config.num_hidden_layers
        self.d_model: int = config.hidden_size
        self.n_embeddings: int = config.vocab_size
        self.context_length: int | None = getattr(config, "max_position_embeddings", None)
        self.stop_tokens = getattr(module, "generation_config", config).eos_token_id
        self.blocks = max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()))
        for part in module.modules():
            # bitsandbytes's kernel for such CPUs rounds to bfloat16, and gives wrong gradients.
            if vars(part).get("support_avx512bf16_for_cpu"):
                part.support_avx512bf16_for_cpu = False
                part.state_dict()  # Puts back any weights that were repacked for it.

    @cached_property
    def takes_left_padding(self) -> bool:
        """Not if the model ignores its mask, as RWKV does, or counts the padding's positions."""
        tokens = torch.tensor([[3, 4, 5, 6], [5, 6, 3, 4]], device=execution_device(self.module))
        options = {"attention_mask": (mask := (tokens > 4).long()), "use_cache": False}
        if "position_ids" in signature(self.module.forward).parameters:
            options["position_ids"] = (mask.cumsum(-1) - 1).clamp(0)
        with torch.no_grad():
            logits = self.module(tokens, **options).logits
        padded, alone = logits[0, 3].float(), logits[1, 1].float()
        return bool((padded - alone).norm() <= tolerance(self.module) * alone.norm())

    def embed(self, tokens: Int[Tensor, "pos"]) -> Float[Tensor, "pos d_model"]:
        return self.module.get_input_embeddings()(tokens)

    def logits(
        self, tokens: Int[Tensor, "batch pos"], mask: Int[Tensor, "batch pos"], points: Points
    ) -> Float[Tensor, "batch pos vocab"]:
        # Left padding must not shift the positions of the real tokens.
        left_padded = {} if mask[:, 0].all() else {"position_ids": (mask.cumsum(-1) - 1).clamp(0)}
        with self._routed_through(points):
            return self.module(tokens, attention_mask=mask, use_cache=False, **left_padded).logits

    @contextmanager
    def _routed_through(self, points: Points) -> Iterator[None]:
        with ExitStack() as hooks:
            for layer, block in enumerate(self.blocks):
                before, after = points[resid_pre(layer)], points[resid_post(layer)]
                hooks.enter_context(block.register_forward_pre_hook(partial(_on_input, before)))
                hooks.enter_context(block.register_forward_hook(partial(_on_output, after)))
            yield


def _on_input(point: nn.Module, block: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    if not args or args[0].ndim != 3:
        raise InterpError(
            f"{type(block).__name__} does not take one residual stream with a vector for each "
            "token, so there is none to read or edit; use a model of another architecture."
        )
    return (point(args[0]), *args[1:])


def _on_output(point: nn.Module, _block: nn.Module, _args: Any, output: Any) -> Any:
    return point(output) if isinstance(output, Tensor) else (point(output[0]), *output[1:])


class LensNetwork:
    """A user's `TransformerBridge` or `HookedTransformer`, whose own hooks stay in force."""

    takes_left_padding = True

    def __init__(self, module: Any) -> None:
        self.module = module
        self.n_layers: int = module.cfg.n_layers
        self.d_model: int = module.cfg.d_model
        self.n_embeddings: int = module.cfg.d_vocab
        self.context_length: int | None = module.cfg.n_ctx
        original = getattr(module, "original_model", None)
        generation = getattr(original, "generation_config", None)
        self.stop_tokens = getattr(generation, "eos_token_id", None)
        if any("lora_" in name for name, _ in nn.Module.named_parameters(original or module)):
            raise InterpError(
                "A bridge can silently skip an unmerged LoRA; call `merge_and_unload()` before "
                "bridging, or pass the PEFT model itself to `interp.load`."
            )

    def embed(self, tokens: Int[Tensor, "pos"]) -> Float[Tensor, "pos d_model"]:
        return self.module.W_E[tokens]

    def logits(
        self, tokens: Int[Tensor, "batch pos"], mask: Int[Tensor, "batch pos"], points: Points
    ) -> Float[Tensor, "batch pos vocab"]:
        def through(point: nn.Module, states: Tensor, hook: Any) -> Tensor:
            return point(states)

        hooks = [(name, partial(through, point)) for name, point in points.items()]
        with self.module.hooks(fwd_hooks=hooks):
            return self.module(tokens, attention_mask=mask)
