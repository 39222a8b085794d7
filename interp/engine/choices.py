"""A batch of questions as a token tree, and the way from its logits to choice probabilities."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.engine.tree import Branch, TokenTree
from interp.interventions.resident import on_device_of
from interp.model import Encoded
from interp.model.encoding import Encoder

ABSENT = -1e9
"""The log-probability of a choice that an item lacks. Unlike −inf, it gives no NaN in a KL."""


class ChoiceTree:
    """A choice's score is the mean log-probability of its tokens, normalised over the choices."""

    def __init__(
        self, encoder: Encoder, items: Sequence[Encoded], *, across_items: bool = True
    ) -> None:
        choices = [
            (row, column, item.prompt, tokens)
            for row, item in enumerate(items)
            for column, tokens in enumerate(item.choices)
        ]
        # A choice's last token is only read, so single letters add no node at all.
        index: dict[tuple[int, tuple[int, ...]], int] = {}
        for row, _, _, tokens in choices:
            index.setdefault((row, tokens[:-1]), len(index))
        self.tree = TokenTree.grow(
            [
                Branch(items[row].prompt + fed, encoder.roles(items[row].prompt, fed), row)
                for row, fed in index
            ],
            across_items=across_items,
        )
        self.shape = len(items), max(len(item.choices) for item in items)

        place = {node: slot for slot, node in enumerate(self.tree.tail.tolist())}
        wanted: dict[int, list[int]] = defaultdict(list)
        reads, decision = [], {}
        for row, column, prompt, tokens in choices:
            path = self.tree.paths[index[row, tokens[:-1]]][len(prompt) - 1 :]
            decision[row] = path[0]
            for node, token in zip(path, tokens, strict=True):
                reads.append((place[node], len(wanted[node]), row * self.shape[1] + column))
                wanted[node].append(token)
        self.decision = torch.tensor(list(decision.values()))
        self._slot, self._rank, self._choice = torch.tensor(reads).T
        self._targets = pad_sequence([torch.tensor(wanted[n]) for n in place], batch_first=True)

        # Between single tokens the normaliser cancels, so the rest of the vocabulary is not needed.
        self.vocabulary: Int[Tensor, "vocab"] | None = None
        if all(len(tokens) == 1 for *_, tokens in choices):
            self.vocabulary, self._targets = self._targets.unique(return_inverse=True)

    def read(
        self, logits: Float[Tensor, "token vocab"], slots: Int[Tensor, "token"]
    ) -> Float[Tensor, "token target"]:
        """The log-probabilities that the choices need from the tail nodes at `slots`."""
        logits = logits.float()
        targets = on_device_of(logits, self._targets)[slots.to(logits.device)]
        return logits.gather(-1, targets) - logits.logsumexp(-1, keepdim=True)

    def read_all(self, logits: Float[Tensor, "tail vocab"]) -> Float[Tensor, "tail target"]:
        return self.read(logits, torch.arange(len(logits), device=logits.device))

    def log_probs(
        self, read: Float[Tensor, "*edit tail target"]
    ) -> Float[Tensor, "*edit item choice"]:
        read = read.cpu()  # An accelerator would add a choice's tokens up in no fixed order.
        empty = read.new_full((*read.shape[:-2], self.shape[0] * self.shape[1]), ABSENT)
        per_token = read[..., self._slot, self._rank]
        means = empty.scatter_reduce(
            -1, self._choice.expand_as(per_token), per_token, "mean", include_self=False
        )
        return means.unflatten(-1, self.shape).log_softmax(-1)

    def from_logits(self, logits: Float[Tensor, "tail vocab"]) -> Float[Tensor, "item choice"]:
        return self.log_probs(self.read_all(logits))
