"""Share work between edits along depth, as the token tree does along position.

Two edits give the same states up to the first layer at which they differ. So a sweep walks the
layers once, carrying one set of states for each distinct history of steps. A search's candidates
all branch off the picks so far; the states of that trunk are kept from one round to the next.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from torch import Tensor

from interp.interventions import Edit

History = tuple[Hashable, ...]


def history(edit: Edit, layer: int) -> History:
    """The steps that come before block `layer`."""
    return tuple((n, step, edit.positions) for n, step in edit.steps.items() if n < layer)


class Trunk:
    """At most one kept output for each block, with the history that produced it."""

    def __init__(self, n_layers: int, keep_from: int) -> None:
        self.n_layers, self.keep_from = n_layers, keep_from
        self.outputs: dict[int, tuple[History, Tensor]] = {}

    def resume_layer(self, edit: Edit) -> int | None:
        """The highest block whose output under `edit` is kept."""
        usable = (n for n, (steps, _) in self.outputs.items() if steps == history(edit, n))
        return max(usable, default=None)

    def sweep(
        self,
        edits: Sequence[Edit],
        advance: Callable[[int, list[Tensor]], list[Tensor]],
        roles: Callable[[int], Tensor],
    ) -> list[Tensor]:
        """Each edit's final states. `advance(layer, inputs)` runs a block on several inputs."""
        joins = {edit: self.resume_layer(edit) or 0 for edit in edits}
        states: dict[History, Tensor] = {}
        for layer in range(min(joins.values()), self.n_layers):
            outputs = dict(zip(states, advance(layer, list(states.values())), strict=True))
            if layer in joins.values():
                outputs.update([self.outputs[layer]])
            self._keep_commonest(layer, edits, outputs)
            states = {}
            for edit in edits:
                if joins[edit] <= layer and (after := history(edit, layer + 1)) not in states:
                    states[after] = edit.apply(layer, outputs[history(edit, layer)], roles(layer))
        return [states[history(edit, self.n_layers)] for edit in edits]

    def _keep_commonest(
        self, layer: int, edits: Sequence[Edit], outputs: dict[History, Tensor]
    ) -> None:
        [(steps, count)] = Counter(history(edit, layer) for edit in edits).most_common(1)
        is_trunk = count > 1 or not steps
        is_new = layer not in self.outputs or self.outputs[layer][0] != steps
        if layer >= self.keep_from and is_trunk and is_new and steps in outputs:
            self.outputs[layer] = steps, outputs[steps].clone()  # A view would keep its siblings.
