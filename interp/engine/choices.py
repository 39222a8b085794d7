"""Choice probabilities, from the log-probabilities of the choices' tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine.calls import Continuation, Target, TokenReader, after_prompt
from interp.engine.routing import group
from interp.engine.tree import Branch
from interp.engine.trunk import Intervention
from interp.model import Encoded, HookedModel

ABSENT = -1e9
"""The log-probability of a choice that an item lacks. Unlike −inf, it gives no NaN in a KL."""


def scored_sequences(items: Sequence[Encoded]) -> list[Continuation]:
    """What the model reads to score the items: each choice but for its last token."""
    return [Continuation(item.prompt, choice[:-1]) for item in items for choice in item.choices]


def group_items(
    model: HookedModel, items: Sequence[Encoded], *, shrink: int = 1
) -> Iterator[list[int]]:
    """The items' indices, in batches. An item's choices share its prompt, so they stay together."""
    owners = [row for row, item in enumerate(items) for _ in item.choices]
    branches = [Branch(*sequence, ()) for sequence in scored_sequences(items)]
    for batch in group(model, branches, shrink=shrink):
        yield list(dict.fromkeys(owners[index] for index in batch))


@dataclass(frozen=True, eq=False)
class Choices:
    """A choice's score is the mean log-probability of its tokens, normalised over the choices."""

    n_items: int
    width: int
    cells: Int[Tensor, "token"]
    """Each token's place in the flattened table of items by choices."""

    def log_probs(self, read: Float[Tensor, "edit token"]) -> Float[Tensor, "edit item choice"]:
        read = read.cpu()  # An accelerator would add a choice's tokens up in no fixed order.
        empty = read.new_full((len(read), self.n_items * self.width), ABSENT)
        means = empty.scatter_reduce(
            -1, self.cells.expand_as(read), read, "mean", include_self=False
        )
        return means.unflatten(-1, (-1, self.width)).log_softmax(-1)


class ChoiceReader:
    """The items at `rows` as one batch.

    Args:
        groups: A number for each item. Items share tokens only if their numbers are equal.
    """

    def __init__(
        self,
        model: HookedModel,
        items: Sequence[Encoded],
        rows: Sequence[int],
        *,
        keep_from: int | None = None,
        groups: Sequence[int] | None = None,
    ) -> None:
        width, targets, cells = max(len(items[row].choices) for row in rows), [], []
        for place, row in enumerate(rows):
            for column, choice in enumerate(items[row].choices):
                sequence, its_group = (
                    Continuation(items[row].prompt, choice),
                    groups[row] if groups else 0,
                )
                targets.append(Target.of(sequence, after_prompt(sequence), row, its_group))
                cells += [place * width + column] * len(choice)
        self.choices = Choices(len(rows), width, torch.tensor(cells))
        # Between single tokens the normaliser cancels.
        letters = len(cells) == len(targets)
        self._tokens = TokenReader(model, targets, keep_from=keep_from, among_targets=letters)
        self.batch = self._tokens.batch

    def read(self, edits: Sequence[Intervention]) -> Float[Tensor, "edit token"]:
        """What `choices.log_probs` needs, still on the device."""
        return self._tokens.read(edits)[0]
