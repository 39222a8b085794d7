"""Share work between edits along depth, as the token tree does along position.

Two edits give the same states up to the first layer at which they differ. So a sweep walks the
layers once, carrying one set of states for each distinct history of steps. A search's candidates
all branch off the picks so far; the states of that trunk are kept from one round to the next.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from interp.engine.tree import Nodes
from interp.interventions import Edit

History = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Intervention:
    """Any change to the outputs of some blocks, for what an `Edit` cannot say."""

    layers: Sequence[int]
    apply: Callable[[int, Tensor, Nodes], Tensor]
    """(layer, states `[token d_model]`, their tokens) -> the states to go on with."""
    first: int | None = 0
    """No earlier position changes, so none is run again. None stands for the decision token."""
    edit: Edit | None = None
    """The edit that this applies, by whose steps it shares work with others."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", sorted(set(self.layers)))

    @classmethod
    def of(cls, edit: "Edit | Intervention") -> "Intervention":
        if isinstance(edit, Intervention):
            return edit
        return cls(
            edit.layers,
            lambda layer, states, nodes: edit.apply(layer, states, nodes.role),
            0 if edit.reaches_context else None,
            edit,
        )

    def __call__(self, layer: int, states: Tensor, nodes: Nodes) -> Tensor:
        return self.apply(layer, states, nodes) if layer in self.layers else states

    def history(self, layer: int) -> History:
        """What it has done before block `layer`."""
        return self._steps[: bisect_left(self.layers, layer)]

    @cached_property
    def _steps(self) -> History:
        if (edit := self.edit) is None:
            return tuple((layer, self) for layer in self.layers)
        return tuple((layer, step, edit.positions) for layer, step in edit.steps.items())


class Trunk:
    """At most one kept output for each block, with the history that produced it.

    Args:
        layers: Those whose states are wanted, in rising order. No later block runs.
    """

    def __init__(self, layers: Sequence[int], keep_from: int) -> None:
        self.layers, self.keep_from = layers, keep_from
        self.outputs: dict[int, tuple[History, Tensor]] = {}

    def resume_layer(self, edit: Intervention) -> int | None:
        """The highest block whose output under `edit` is kept, and that skips no wanted layer."""
        usable = (n for n, (steps, _) in self.outputs.items() if steps == edit.history(n))
        return max((n for n in usable if n <= self.layers[0]), default=None)

    def sweep(
        self,
        edits: Sequence[Intervention],
        advance: Callable[[int, list[Tensor]], list[Tensor]],
        nodes: Callable[[int], Nodes],
    ) -> Iterator[tuple[int, list[Tensor]]]:
        """Each wanted layer, with each edit's states. `advance` runs a block on several inputs."""
        joins = {edit: self.resume_layer(edit) or 0 for edit in edits}
        states: dict[History, Tensor] = {}
        for layer in range(min(joins.values()), self.layers[-1] + 1):
            outputs = dict(zip(states, advance(layer, list(states.values())), strict=True))
            if layer in joins.values():
                outputs.update([self.outputs[layer]])
            self._keep_commonest(layer, edits, outputs)
            states = {}
            for edit in edits:
                if joins[edit] <= layer and (after := edit.history(layer + 1)) not in states:
                    states[after] = edit(layer, outputs[edit.history(layer)], nodes(layer))
            if layer in self.layers:
                yield layer, [states[edit.history(layer + 1)] for edit in edits]

    def _keep_commonest(
        self, layer: int, edits: Sequence[Intervention], outputs: dict[History, Tensor]
    ) -> None:
        [(steps, count)] = Counter(edit.history(layer) for edit in edits).most_common(1)
        is_trunk = count > 1 or not steps
        is_new = layer not in self.outputs or self.outputs[layer][0] != steps
        if layer >= self.keep_from and is_trunk and is_new and steps in outputs:
            self.outputs[layer] = steps, outputs[steps].clone()  # A view would keep its siblings.
