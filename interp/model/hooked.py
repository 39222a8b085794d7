"""TransformerLens hook points on the residual stream of an unmodified model."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import torch
from accelerate.utils import align_module_device
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformer_lens import HookedRootModule
from transformer_lens.hook_points import HookPoint

from interp.arguments import checked
from interp.directions import ModelIdentity
from interp.errors import InterpError
from interp.interventions import Edit, resid_post, roles_around
from interp.model.encoding import Encoder, Prompts, as_batch
from interp.model.hardware import execution_device, to_host
from interp.model.networks import HuggingFaceNetwork, Network, has_adapter


@dataclass(frozen=True)
class Attached:
    """What `load` keeps when it attaches an adapter, which may replace weights of the base."""

    base: "HookedModel"
    digest: str


class HookedModel(HookedRootModule):
    """A model with `blocks.N.hook_resid_pre` and `blocks.N.hook_resid_post`; see `interp.load`.

    `run_with_hooks`, `run_with_cache` and `hooks` are TransformerLens's own.
    """

    def __init__(
        self,
        network: Network,
        tokenizer: Any,
        *,
        name: str,
        revision: str | None = None,
        adapter: str | None = None,
        attached: Attached | None = None,
        template_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.tokenizer = network, tokenizer
        self.name, self.revision, self.adapter = name, revision, adapter
        self.attached = attached
        self.n_layers = network.n_layers
        self.encoder = Encoder(
            tokenizer, network.context_length, network.n_embeddings, template_arguments
        )
        self.active_edits: tuple[Edit, ...] = ()
        self.fast = True
        """Set to False to run everything as plain hooked passes."""
        self.blocks = nn.ModuleList(
            nn.ModuleDict({"hook_resid_pre": HookPoint(), "hook_resid_post": HookPoint()})
            for _ in range(self.n_layers)
        )
        self.setup()
        # Registered after `setup`, which writes a name on every submodule that it finds.
        self.wrapped = network.module

    def __repr__(self) -> str:
        adapter = f" + {self.adapter}" if self.adapter else ""
        details = f"{self.n_layers} layers, {self.dtype}, {self.device}"
        return f"HookedModel({self.name}{adapter}, {details})"

    @property
    def dtype(self) -> torch.dtype:
        return next(self.wrapped.parameters()).dtype

    @property
    def device(self) -> torch.device:
        return execution_device(self.wrapped)

    @property
    def template_arguments(self) -> dict[str, Any]:
        """What `load` was given for the chat template."""
        return dict(self.encoder.template.arguments)

    def replace(self, module: Any = None, **changes: Any) -> "HookedModel":
        """A model with no hooks or edits, and with this one's names, tokenizer and template.

        Args:
            module: A Hugging Face model to run in place of this one's, such as a copy to train.
            changes: Other arguments of `HookedModel`.
        """
        kept: dict[str, Any] = {
            "network": self.network if module is None else HuggingFaceNetwork(module.eval()),
            "attached": self.attached if module is None else None,
            "tokenizer": self.tokenizer,
            "name": self.name,
            "revision": self.revision,
            "adapter": self.adapter,
            "template_arguments": self.template_arguments,
        }
        return HookedModel(**kept | changes)

    def with_template_arguments_of(self, other: "HookedModel") -> "HookedModel":
        """This model, with those of another's arguments that its own template reads."""
        given = other.template_arguments
        shared = {name: given[name] for name in filter(self.encoder.template.reads, given)}
        return self.replace(template_arguments=shared)

    @cached_property
    def base(self) -> "HookedModel | None":
        """This model without its adapter, on the same weights. None if it has no adapter, or is
        a PEFT model in memory whose adapter has overwritten the base's own weights.
        """
        if self.attached:
            # An adapter may bring a template of its own, with other arguments.
            return self.attached.base.with_template_arguments_of(self)
        if not has_adapter(self.wrapped):
            return None
        from interp.model import adapters  # Importing peft takes a second.

        module = adapters.removed(self.wrapped)
        return None if module is None else self.replace(module, adapter=None)

    @property
    def adapter_digest(self) -> str | None:
        """A short SHA-256 of the adapter's config and weights. None if there is no adapter."""
        if self.attached:
            return self.attached.digest
        if not has_adapter(self.wrapped):
            return None
        from interp.model import adapters

        return adapters.digest(self.wrapped)

    @cached_property
    def identity(self) -> ModelIdentity:
        # Spread over the first tokens, which a fine-tune that adds its own leaves in place.
        tokens = torch.linspace(0, min(len(self.tokenizer) - 1, 1000), 16).long()
        with torch.no_grad():
            rows = self.network.embed(tokens.to(self.device)).float().cpu()
        return ModelIdentity(
            name=self.name,
            n_layers=self.n_layers,
            d_model=self.network.d_model,
            embedding_sample=tuple(round(value, 5) for value in rows[:, :8].flatten().tolist()),
            centred=bool(rows.mean(-1).abs().max() < 1e-3 * rows.std()),
        )

    def weights_digest(self) -> str:
        """Tells apart checkpoints and adapters that go by one name, from a sample of weights."""
        sample = []
        for part in self.wrapped.modules():
            with align_module_device(part):  # Fetches weights that are offloaded.
                sample += [
                    weight.detach().flatten()[:: max(1, weight.numel() // 64)].half().clone()
                    for weight in part.parameters(recurse=False)
                ]
        return hashlib.sha256(to_host(sample).numpy().tobytes()).hexdigest()[:16]

    @cached_property
    def stop_tokens(self) -> frozenset[int]:
        """The tokenizer's end of text, and any that only the generation config lists."""
        listed = self.network.stop_tokens
        tokens = [self.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
        return frozenset(token for token in tokens if token is not None)

    @property
    def has_hooks(self) -> bool:
        return any(point.has_hooks() for point in self.hook_points())

    def forward(
        self,
        tokens: Int[Tensor, "batch pos"] | Prompts,
        *,
        attention_mask: Int[Tensor, "batch pos"] | None = None,
        roles: Int[Tensor, "batch pos"] | None = None,
    ) -> Float[Tensor, "batch pos vocab"]:
        """Logits for tokens or prompts. Prompts of different lengths are padded on the left.

        Under `editing`, each row's last real token is the decision token, unless `roles` says more.
        """
        if attention_mask is not None and not isinstance(tokens, Tensor):
            raise InterpError("attention_mask goes with a tensor of tokens; prompts need none.")
        if not isinstance(tokens, Tensor) or tokens.ndim != 2 or tokens.is_floating_point():
            if not (batch := as_batch(tokens)):
                raise InterpError("There are no prompts; give at least one.")
            rows = [torch.tensor(self.encoder.prompt(prompt)) for prompt in batch]
            pad = partial(pad_sequence, batch_first=True, padding_side="left")
            tokens, attention_mask = pad(rows), pad([torch.ones_like(row) for row in rows])
        mask = torch.ones_like(tokens) if attention_mask is None else attention_mask.long()
        if not mask[:, 0].all() and not self.network.takes_left_padding:
            raise InterpError(
                f"{self.name} reads padding as text; call it on prompts of one length at a time."
            )
        if roles is None:
            roles = roles_around(mask.cumsum(-1).argmax(-1), mask.shape[1], first=mask.argmax(-1))
        return self.logits(tokens, mask, partial(self.apply_active_edits, roles=roles))

    def logits(
        self,
        tokens: Int[Tensor, "batch pos"],
        mask: Int[Tensor, "batch pos"],
        intervene: Callable[[int, Tensor], Tensor],
    ) -> Float[Tensor, "batch pos vocab"]:
        """One hooked pass. `intervene(layer, states)` comes before the user's own hooks."""

        def first(layer: int, states: Tensor, hook: HookPoint) -> Tensor:
            return intervene(layer, states)

        with self.hooks():
            for layer in range(self.n_layers):
                hook, level = partial(first, layer), self.context_level
                self.add_hook(resid_post(layer), hook, level=level, prepend=True)
            return self.network.logits(tokens.to(self.device), mask.to(self.device), self.hook_dict)

    def apply_active_edits(self, layer: int, states: Tensor, roles: Tensor) -> Tensor:
        for edit in self.active_edits:
            states = edit.apply(layer, states, roles)
        return states

    @checked
    @contextmanager
    def editing(self, edit: Edit) -> Iterator[Self]:
        """Apply `edit` to everything that this model computes inside the block."""
        self.require_fit(edit)
        before = self.active_edits
        try:
            self.active_edits = (*before, edit)
            yield self
        finally:
            self.active_edits = before

    def generate(
        self,
        prompts: Prompts,
        *,
        max_new_tokens: int = 64,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> list[str]:
        """Continue each prompt, greedily unless given a temperature; see `interp.generate`."""
        from interp.engine import Sampling, generate

        sampling = Sampling(
            max_new_tokens=max_new_tokens, temperature=temperature, top_p=top_p, seed=seed
        )
        return [completion.text for completion in generate(self, prompts, sampling=sampling)]

    def require_fit(self, edit: Edit) -> None:
        """Refuse an edit that was made for another model."""
        source, own = edit.origin.model, self.identity
        if source and (reason := source.mismatch(own)):
            raise InterpError(
                f"This edit was fitted on {source.name} and does not fit {self.name} ({reason}); "
                "fit one on this model."
            )
        for layer, step in edit.steps.items():
            if not 0 <= layer < own.n_layers or len(step.operation.direction) != own.d_model:
                raise InterpError(
                    f"This edit has width {len(step.operation.direction)} at layer {layer}, and "
                    f"{self.name} has {own.n_layers} layers of width {own.d_model}."
                )
