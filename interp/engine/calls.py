"""The engine's two readings of token sequences: states, and log-probabilities.

Both run the sequences in batches, under any number of edits, and yield each batch's results. With
gradients on, those results carry them, so call `backward` on each before taking the next.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, NamedTuple

import torch
from annotated_types import Ge, MinLen
from jaxtyping import Float, Int
from torch import Tensor

from interp.arguments import Layers, checked, layer_numbers
from interp.engine.packed import PackedBatch
from interp.engine.routing import group, make_batch
from interp.engine.tree import Branch, Nodes
from interp.engine.trunk import Intervention
from interp.errors import InterpError
from interp.interventions import Edit
from interp.interventions.resident import on_device_of
from interp.model import HookedModel, Tokens
from interp.progress import progress

EDITS_AT_ONCE = 64
NO_EDIT = Edit({})


class Continuation(NamedTuple):
    """A sequence of tokens: a prompt, and any that follow it."""

    prompt: Tokens
    """Its last token is the decision token."""
    tokens: Tokens = ()

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.tokens)


SomeEdits = Annotated[Sequence[Edit | Intervention], MinLen(1)]
Where = Callable[[Continuation], Sequence[int]]
"""Picks one position or more in a sequence, counted from the start of its prompt."""


class States(NamedTuple):
    """One batch's states. A token that several sequences share is there once."""

    rows: list[int]
    """The sequences' indices."""
    states: Float[Tensor, "edit layer token d_model"]
    slots: tuple[Int[Tensor, "_pos"], ...]
    """For each of `rows`, where its chosen positions lie among the tokens."""
    nodes: Nodes


class Likelihood(NamedTuple):
    tokens: Int[Tensor, "token"]
    log_probs: Float[Tensor, "*edit token"]
    top_tokens: Int[Tensor, "*edit token rank"]
    """The likeliest tokens in each token's place, from the likeliest down."""
    top_log_probs: Float[Tensor, "*edit token rank"]

    @property
    def is_greedy(self) -> bool:
        return bool((self.tokens == self.top_tokens[..., 0]).all())


def last_token(sequence: Continuation) -> Sequence[int]:
    return [sequence.length - 1]


def after_prompt(sequence: Continuation) -> Sequence[int]:
    return range(len(sequence.prompt), sequence.length)


@checked
def states_at(
    model: HookedModel,
    sequences: Sequence[Continuation],
    edits: SomeEdits = (NO_EDIT,),
    *,
    at: Where = last_token,
    layers: Layers | None = None,
    at_once: bool = False,
    label: str | None = None,
) -> Iterator[States]:
    """Blocks' outputs at chosen tokens, after each edit, on the model's device.

    Args:
        layers: By default all. They come in rising order. On the fast path, no later block runs.
        at_once: Make one batch, in which an `Intervention` sees all of a layer's tokens together.
        label: For a progress bar.
    """
    tried, every = interventions(model, edits), range(model.n_layers)
    layers = every if layers is None else layer_numbers(layers, model.n_layers)
    branches = [
        Branch(*each, _within(each, at(each), 0), row) for row, each in enumerate(sequences)
    ]
    groups = [list(range(len(branches)))] if at_once else list(group(model, branches))
    for rows in progress(groups, label) if label else groups:
        tree, batch = make_batch(model, [branches[row] for row in rows], layers=layers)
        if at_once and not isinstance(batch, PackedBatch):
            raise InterpError(
                "This needs all of a layer's states at once, which only the fast path gives; use a "
                "Hugging Face model with no hooks on it."
            )
        states = torch.cat([batch.states(some) for some in _in_turns(tried)])
        yield States(rows, states, tree.slots.split(list(map(len, tree.reads))), tree.read)


@checked
def log_probs_at(
    model: HookedModel,
    sequences: Sequence[Continuation],
    edits: SomeEdits = (NO_EDIT,),
    *,
    at: Where = after_prompt,
    top: Annotated[int, Ge(0)] = 0,
    label: str | None = None,
) -> Iterator[dict[int, Likelihood]]:
    """The log-probabilities of chosen tokens given those before them, under each edit.

    Each batch maps its sequences' indices to their results, in float32 on the CPU.

    Args:
        top: How many of the likeliest tokens to report in each place.
        label: For a progress bar.
    """
    tried = interventions(model, edits)
    targets = [
        Target.of(each, _within(each, at(each), 1), row) for row, each in enumerate(sequences)
    ]
    groups = list(group(model, [target.branch for target in targets]))
    for rows in progress(groups, label) if label else groups:
        reader = TokenReader(model, [targets[row] for row in rows])
        counts = [len(targets[row].tokens) for row in rows]
        fields = (values.cpu().split(counts, dim=1) for values in reader.read(tried, top))
        yield {
            row: Likelihood(torch.tensor(targets[row].tokens), *values)
            for row, *values in zip(rows, *fields, strict=True)
        }


class Target(NamedTuple):
    """A sequence to run, and the token whose log-probability is wanted after each read."""

    branch: Branch
    tokens: Sequence[int]

    @classmethod
    def of(
        cls, sequence: Continuation, positions: Sequence[int], owner: int, group: int = 0
    ) -> "Target":
        whole, reads = sequence.prompt + sequence.tokens, [position - 1 for position in positions]
        # The last token is only read, so single-token answers add no node at all.
        branch = Branch(sequence.prompt, sequence.tokens[:-1], reads, owner, (group,))
        return cls(branch, [whole[position] for position in positions])


class TokenReader:
    """One batch, and the way from its logits to the log-probabilities of its targets.

    Args:
        among_targets: Normalise over the targets alone, which spares the rest of the vocabulary.
    """

    def __init__(
        self,
        model: HookedModel,
        targets: Sequence[Target],
        *,
        keep_from: int | None = None,
        among_targets: bool = False,
    ) -> None:
        tree, self.batch = make_batch(model, [t.branch for t in targets], keep_from=keep_from)
        tokens, self._vocabulary = torch.tensor([n for t in targets for n in t.tokens]), None
        if among_targets:
            self._vocabulary, tokens = tokens.unique(return_inverse=True)
        self._slots, order = tree.slots.sort(stable=True)  # The order in which logits come.
        self._tokens, self._unsorted, self._n_read = tokens[order], order.argsort(), len(tree.read)

    def read(self, edits: Sequence[Intervention], top: int = 0) -> list[Tensor]:
        """`Likelihood`'s fields by edit, left on the device so that the host need not wait."""
        rows = (self._n_read * torch.arange(len(edits))[:, None] + self._slots).flatten()
        tokens, start, found = self._tokens.repeat(len(edits)), 0, []
        for some in _in_turns(edits):
            for logits in self.batch.logits(some, self._vocabulary):
                here = slice(*torch.searchsorted(rows, torch.tensor([start, start + len(logits)])))
                row = on_device_of(logits, rows)[here] - start
                log_probs = logits.float().log_softmax(-1)
                best = log_probs.detach().topk(min(top, logits.shape[-1]))
                chosen = log_probs[row, on_device_of(logits, tokens)[here]]
                found.append((chosen, best.indices[row], best.values[row]))
                start += len(logits)
        fields = (
            torch.cat(parts).unflatten(0, (len(edits), -1)) for parts in zip(*found, strict=True)
        )
        return [values[:, on_device_of(values, self._unsorted)] for values in fields]


def interventions(model: HookedModel, edits: Sequence[Edit | Intervention]) -> list[Intervention]:
    for edit in edits:
        if isinstance(edit, Edit):
            model.require_fit(edit)
    return list(map(Intervention.of, edits))


def require_finite(model: HookedModel, values: Tensor) -> None:
    if not values.isfinite().all():
        raise InterpError(
            f"{model.name} gave NaN or overflowed in {model.dtype}; load it in bfloat16 or "
            "float32, or weaken the edit."
        )


def _within(sequence: Continuation, positions: Sequence[int], first: int) -> Sequence[int]:
    if not (
        sequence.prompt
        and len(positions)
        and first <= min(positions) <= max(positions) < sequence.length
    ):
        raise InterpError(
            f"Give each sequence a prompt, and choose one position or more from {first} to its "
            f"last, {sequence.length - 1}."
        )
    return positions


def _in_turns(edits: Sequence[Intervention]) -> Iterator[Sequence[Intervention]]:
    """A few at a time, since each has its own copy of the states."""
    starts = range(0, len(edits), EDITS_AT_ONCE)
    for start in progress(starts, "Trying edits") if len(starts) > 1 else starts:
        yield edits[start : start + EDITS_AT_ONCE]
