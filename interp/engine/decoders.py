"""Two ways to get the next token's logits for a changing set of rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.blocks import BlockRunner, KeyValues
from interp.engine.layout import Layout
from interp.engine.plain import run_rows
from interp.engine.rows import Pass, Row
from interp.engine.tree import Branch, TokenTree, batches
from interp.interventions import Edit, Role
from interp.interventions.resident import on_device_of
from interp.model import HookedModel
from interp.model.hardware import spare_bytes

Logits = Float[Tensor, "row vocab"]

MOST_ROWS = 256


class PlainDecoder:
    """Recomputes every row in full at each step. It runs on any model, hooks and all."""

    def __init__(self, model: HookedModel, *, token_budget: int, longest: int) -> None:
        self._model = model
        self.capacity = max(1, 4 * token_budget // longest)
        self.rows: list[Row] = []

    def admit(self, rows: Sequence[Row]) -> Logits:
        self.rows += rows
        return self._run(rows)

    def step(self) -> Logits:
        return self._run(self.rows)

    def release(self, row: Row) -> None:
        self.rows.remove(row)

    @torch.no_grad()
    def _run(self, rows: Sequence[Row]) -> Logits:
        bounds = list(accumulate(map(len, rows), initial=0))
        pass_ = Pass(rows, [range(start, stop) for start, stop in pairwise(bounds)])
        tokens = [torch.tensor([*row.prompt, *row.generated]) for row in rows]
        logits = run_rows(self._model, tokens, pass_)
        pass_.log_firings()
        return logits[[stop - 1 for stop in bounds[1:]]]


class CachedDecoder:
    """Keeps row i's keys and values in slot i of buffers that are written in place.

    Prompts are prefilled as a token tree, so samples of one prompt share its cost.
    """

    def __init__(
        self, runner: BlockRunner, *, token_budget: int, longest: int, n_rows: int
    ) -> None:
        self._runner, self._token_budget, self._longest = runner, token_budget, longest
        self.rows: list[Row] = []
        self._cleared = (0, 0)

        # One token through each block shows the shape and the device of its keys.
        sample = Layout(runner, TokenTree.grow([Branch([0], [Role.DECISION], 0)]), 1, "computed")
        made = [sample.run_to_keys(layer, sample.embeddings) for layer in range(runner.n_layers)]
        row_bytes: Counter[torch.device] = Counter()
        for keys, values in made:
            row_bytes[keys.device] += longest * (keys.nbytes + values.nbytes)
        fitting = (spare_bytes(device) // size for device, size in row_bytes.items())
        self.capacity = max(1, min(n_rows, MOST_ROWS, *fitting))
        self._buffers = [
            [half.new_empty(self.capacity, half.shape[1], longest, half.shape[3]) for half in pair]
            for pair in made
        ]

    @torch.no_grad()
    def admit(self, rows: Sequence[Row]) -> Logits:
        self.rows += rows
        self._clear_room()
        # Rows can share tokens only if the same edits act on their prompts.
        alike: dict[tuple[Edit, ...], list[Row]] = defaultdict(list)
        for row in rows:
            on_prompt = (e for e in row.edits if e.reaches(Role.DECISION))
            alike[tuple(on_prompt)].append(row)
        final: dict[Row, Tensor] = {}
        for group in alike.values():
            for batch in batches(
                [row.prompt for row in group], [0] * len(group), self._token_budget
            ):
                some = [group[index] for index in batch]
                final |= zip(some, self._prefill(some), strict=True)
        return self._runner.logits(torch.stack([final[row] for row in rows]))

    @torch.no_grad()
    def step(self) -> Logits:
        self._clear_room()
        count, length = len(self.rows), max(map(len, self.rows))
        tokens = torch.tensor([row.generated[-1:] for row in self.rows])
        positions = torch.tensor([[len(row) - 1] for row in self.rows])
        key_positions = torch.arange(length).expand(count, -1)
        visible = (key_positions <= positions)[:, None]
        states, arguments = self._runner.prepare(tokens, positions, key_positions, visible)
        slots, places = torch.arange(count), positions[:, 0]

        def exchange(layer: int, *made: Tensor) -> KeyValues:
            keys, values = self._buffers[layer]
            for buffer, new in zip((keys, values), made, strict=True):
                buffer[on_device_of(new, slots), :, on_device_of(new, places)] = new[:, :, 0]
            return keys[:count, :, :length], values[:count, :, :length]

        pass_ = Pass(self.rows, [[slot] for slot in range(count)])
        for layer in range(self._runner.n_layers):
            output = self._runner.run(layer, states, arguments, partial(exchange, layer))
            states = pass_(layer, output[:, 0])[:, None]
        pass_.log_firings()
        return self._runner.logits(states[:, 0])

    def release(self, row: Row) -> None:
        """The last row moves into the free slot, so that live rows stay side by side."""
        slot, last = self.rows.index(row), self.rows.pop()
        if last is not row:
            self.rows[slot] = last
            for buffer in (buffer for pair in self._buffers for buffer in pair):
                buffer[slot, :, : len(last)] = buffer[len(self.rows), :, : len(last)]

    def _prefill(self, rows: Sequence[Row]) -> Float[Tensor, "row d_model"]:
        tree = TokenTree.grow([Branch(row.prompt, row.roles, 0) for row in rows])
        layout, pass_ = Layout(self._runner, tree, 1, "computed"), Pass(rows, tree.paths)
        nodes = torch.tensor([node for path in tree.paths for node in path])
        slots = torch.cat([torch.full([len(row)], self.rows.index(row)) for row in rows])
        places = tree.position[nodes]
        states = layout.embeddings
        for layer, buffers in enumerate(self._buffers):
            output, made = layout.run(layer, states)
            states = pass_(layer, output[0])[None]
            for buffer, new in zip(buffers, layout.keys_at(made, nodes), strict=True):
                buffer[on_device_of(new, slots), :, on_device_of(new, places)] = new
        pass_.log_firings()
        return states[0, [path[-1] for path in tree.paths]]

    def _clear_room(self) -> None:
        """Zero the buffers as they come into use: a mask does not hide a NaN in fresh memory."""
        slots, length = self._cleared
        needed = max(map(len, self.rows))
        if len(self.rows) > slots or needed > length:
            new_slots = max(slots, len(self.rows))
            new_length = min(self._longest, needed + 32) if needed > length else length
            for buffer in (buffer for pair in self._buffers for buffer in pair):
                buffer[:slots, :, length:new_length] = 0
                buffer[slots:new_slots, :, :new_length] = 0
            self._cleared = new_slots, new_length
