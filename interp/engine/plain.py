"""The plain path: padded rows through the model's hook points. It runs on any model."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from interp.engine.tree import TokenTree
from interp.engine.trunk import Intervention
from interp.interventions.resident import on_device_of, send
from interp.model import HookedModel


def transformers_model(model: HookedModel) -> Any:
    """The model itself, or the one in a bridge. A `HookedTransformer` has none."""
    module = getattr(model.wrapped, "original_model", model.wrapped)
    return module if isinstance(module, PreTrainedModel) else None


def forward_parameters(model: HookedModel) -> Collection[str]:
    module = transformers_model(model)
    return () if module is None else inspect.signature(type(module).forward).parameters


def run_rows(
    model: HookedModel,
    tokens: Int[Tensor, "row pos"],
    real: Int[Tensor, "row pos"],
    intervene: Callable[[int, Tensor], Tensor],
    columns: int,
    **options: Any,
) -> tuple[Float[Tensor, "row kept vocab"], Any]:
    """One hooked pass: its logits, and the whole output of the transformers model.

    Args:
        intervene: Is handed each block's output at the real tokens, laid end to end.
        columns: How many, at the end, need their logits.
        options: For the transformers model's `forward`.
    """
    places, is_padded, outputs = real.nonzero().T, not real.all(), [None]

    def on_real_tokens(layer: int, states: Tensor) -> Tensor:
        if not is_padded:
            return intervene(layer, states.flatten(0, 1)).view_as(states)
        index = tuple(on_device_of(states, places))
        return states.index_put(index, intervene(layer, states[index]))

    # Given `logits_to_keep`, some models drop the other columns from their last blocks too.
    def last_columns(_head: nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        # For a slice with gaps, torch would copy a frozen head's weights once for each row.
        return args[0][:, -columns:].contiguous(), *args[1:]

    # By hooks, since a bridge passes on only some arguments, and returns only logits.
    with ExitStack() as hooks:
        if (module := transformers_model(model)) is not None:
            taken = {
                name: send(value, model.device) if isinstance(value, Tensor) else value
                for name, value in options.items()
            }
            for hook in (
                module.register_forward_pre_hook(
                    lambda _, args, named: (args, named | taken), with_kwargs=True
                ),
                module.get_output_embeddings().register_forward_pre_hook(last_columns),
                module.register_forward_hook(lambda *call: outputs.append(call[2])),
            ):
                hooks.enter_context(hook)
        return model.logits(tokens, real, on_real_tokens), outputs[-1]


class PlainBatch:
    """`PackedBatch`'s interface, with one full forward pass for each edit."""

    nbytes = 0

    def __init__(
        self,
        model: HookedModel,
        tree: TokenTree,
        layers: Sequence[int],
        *,
        token_budget: int,
        length_limit: int,
    ) -> None:
        self._model, self._tree, self._layers = model, tree, layers
        length = (tree.nodes.position + 1).tolist()
        leaves = tree.nodes.index[tree.end == tree.nodes.index + 1].tolist()
        leaves.sort(key=length.__getitem__)
        self._groups: list[list[int]] = []
        # Past the limit, padding would change what the model does to a row.
        for _, alike in groupby(leaves, lambda leaf: max(length[leaf], length_limit)):
            some = list(alike)
            at_once = max(1, token_budget // length[some[-1]])
            self._groups += [
                some[start : start + at_once] for start in range(0, len(some), at_once)
            ]

    def states(self, edits: Sequence[Intervention]) -> Float[Tensor, "edit layer read d_model"]:
        return torch.stack([self._read(edit, self._states) for edit in edits]).transpose(1, 2)

    def logits(
        self, edits: Sequence[Intervention], vocabulary: Int[Tensor, "vocab"] | None
    ) -> Iterator[Float[Tensor, "_token _vocab"]]:
        for edit in edits:
            logits = self._read(edit, self._logits)
            yield logits if vocabulary is None else logits[:, on_device_of(logits, vocabulary)]

    def _read(self, edit: Intervention, run: Callable[..., Tensor]) -> Tensor:
        """What `run` finds at each read node, from the first row that holds it."""
        unread = dict.fromkeys(self._tree.read.index.tolist())
        parts, found = [], list[int]()
        for leaves in self._groups:
            paths = self._tree.paths(leaves)
            places = {n: p for p, n in enumerate(torch.cat(paths).tolist()) if n in unread}
            for node in places:
                del unread[node]
            if places:
                parts.append(run(edit, paths, torch.tensor(list(places.values()))))
                found += places
        values = torch.cat(parts)
        return values[on_device_of(values, torch.tensor(found).argsort())]

    def _states(
        self, edit: Intervention, paths: list[Tensor], places: Int[Tensor, "read"]
    ) -> Float[Tensor, "read layer d_model"]:
        kept: list[Tensor] = []

        def keep(layer: int, states: Tensor) -> None:
            if layer in self._layers:
                kept.append(states[on_device_of(states, places)])

        self._run(edit, paths, 1, keep)
        return torch.stack([states.to(kept[-1].device) for states in kept], dim=1)

    def _logits(
        self, edit: Intervention, paths: list[Tensor], places: Int[Tensor, "read"]
    ) -> Float[Tensor, "read vocab"]:
        rows = torch.arange(len(paths)).repeat_interleave(torch.tensor(list(map(len, paths))))
        # Counted from the end, since a model may unembed only the columns that it is asked for.
        columns = self._tree.nodes.position[torch.cat(paths)[places]] - len(paths[-1])
        logits = self._run(edit, paths, -int(columns.min()), lambda *_: None)
        return logits[on_device_of(logits, rows[places]), on_device_of(logits, columns)]

    def _run(
        self, edit: Intervention, paths: list[Tensor], columns: int, watch: Callable[..., None]
    ) -> Float[Tensor, "row kept vocab"]:
        nodes = self._tree.nodes[torch.cat(paths)]

        def on_block(layer: int, states: Tensor) -> Tensor:
            states = edit(layer, self._model.apply_active_edits(layer, states, nodes.role), nodes)
            watch(layer, states)
            return states

        # On the right, padding can affect no real token, even in a recurrent model.
        tokens = pad_sequence([self._tree.token[path] for path in paths], batch_first=True)
        real = pad_sequence([torch.ones_like(path) for path in paths], batch_first=True)
        return run_rows(self._model, tokens, real, on_block, columns)[0]
