"""Two ways to get the next token's logits for a changing set of rows."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, islice, pairwise, takewhile
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache

from interp.engine.blocks import UNLIMITED, BlockRunner, KeyValues
from interp.engine.layout import Layout
from interp.engine.matmul import fast_matmul, plain_linears
from interp.engine.plain import forward_parameters, run_rows
from interp.engine.routing import group, length_limit, token_budget
from interp.engine.rows import Pass, Row
from interp.engine.tree import Branch, TokenTree
from interp.interventions import Edit, Role
from interp.interventions.resident import on_device_of
from interp.model import HookedModel
from interp.model.hardware import spare_bytes

Logits = Float[Tensor, "row vocab"]

MOST_ROWS = 256


class PlainDecoder:
    """Whole hooked passes over transformers' own cache, for one batch of rows after another.

    Rows are padded on the left, as by transformers' `generate`. A model that returns no cache
    recomputes them at each step.
    """

    def __init__(self, model: HookedModel, *, longest: int) -> None:
        self._model, self._longest, self._limit = model, longest, length_limit(model)
        self._linears = plain_linears(model.wrapped)
        takes = forward_parameters(model)
        self._cache_name = next((n for n in ("cache_params", "past_key_values") if n in takes), "")
        self._takes_positions = "position_ids" in takes
        self.rows: list[Row] = []
        self._batch: list[Row] = []
        self._cache: Any = None

    def vacancies(self, waiting: deque[Row], samples: int) -> int:
        """How many of the waiting rows can join now."""
        if self.rows:
            return 0
        model, width = self._model, len(waiting[0])
        most = 4 * token_budget(model) // self._longest
        if self._cache_name:
            token_bytes = 2 * model.n_layers * model.network.d_model * model.dtype.itemsize
            fitting = spare_bytes(model.device) // (token_bytes * self._longest)
            most = min(MOST_ROWS, fitting, 16 * token_budget(model) // width)
        pads = width <= self._limit and model.network.takes_left_padding
        joining = takewhile(lambda row: pads or len(row) == width, waiting)
        return len(list(islice(joining, max(1, most))))

    def admit(self, rows: Sequence[Row]) -> Logits:
        self.rows, self._cache = list(rows), None
        return self.step()

    @torch.no_grad()
    def step(self) -> Logits:
        model, rows = self._model, self.rows
        # With their padding, short rows could reach a length that they never would alone.
        ends = self._limit, model.network.context_length or UNLIMITED
        if self._cache is None or self._mask.shape[1] in ends:
            self._cache, fed = None, [(*row.prompt, *row.generated) for row in rows]
            pad = partial(pad_sequence, batch_first=True, padding_side="left")
            tokens = pad([torch.tensor(each) for each in fed])
            self._mask: Tensor = pad([torch.ones(len(each), dtype=torch.long) for each in fed])
        else:
            if rows != self._batch:
                live = torch.tensor([self._batch.index(row) for row in rows])
                self._cache.reorder_cache(live)
                self._mask = self._mask[live]
            fed = [(row.generated[-1],) for row in rows]
            tokens = torch.tensor(fed)
            self._mask = torch.cat([self._mask, torch.ones_like(tokens)], dim=1)
        self._batch, new = list(rows), slice(-tokens.shape[1], None)

        bounds = accumulate(map(len, fed), initial=0)
        pass_ = Pass(rows, [range(start, stop) for start, stop in pairwise(bounds)])
        options: dict[str, Any] = (
            {"use_cache": True, self._cache_name: self._cache} if self._cache_name else {}
        )
        if self._takes_positions:
            options["position_ids"] = (self._mask.cumsum(-1) - 1).clamp(min=0)[:, new]
        if self._cache is not None:  # A recurrent model's mask is of its new tokens alone.
            options["attention_mask"] = (
                self._mask if self._cache_name == "past_key_values" else None
            )
        like_states = torch.empty(*tokens.shape, 0, dtype=model.dtype, device=model.device)
        with fast_matmul(like_states, self._linears):
            logits, output = run_rows(model, tokens, self._mask[:, new], pass_, 1, **options)
        cache = getattr(output, self._cache_name, None)
        self._cache = cache if isinstance(cache, Cache) else None
        pass_.log_firings()
        return logits[:, -1]

    def release(self, row: Row) -> None:
        self.rows.remove(row)


class CachedDecoder:
    """Keeps row i's keys and values in slot i of buffers that are written in place.

    Prompts are prefilled as a token tree, so samples of one prompt share its cost.
    """

    def __init__(
        self, model: HookedModel, runner: BlockRunner, *, longest: int, n_rows: int
    ) -> None:
        self._model, self._runner, self._longest = model, runner, longest
        self.rows: list[Row] = []
        self._cleared = (0, 0)

        # One token through each block shows the shape and the device of its keys.
        _, sample = self._laid_out([(0,)])
        embeddings = sample.embeddings
        made = [sample.run_to_keys(layer, embeddings) for layer in range(runner.n_layers)]
        row_bytes: Counter[torch.device] = Counter()
        for keys, values in made:
            row_bytes[keys.device] += longest * (keys.nbytes + values.nbytes)
        fitting = (spare_bytes(device) // size for device, size in row_bytes.items())
        self._capacity = max(1, min(n_rows, MOST_ROWS, *fitting))
        self._buffers = [
            [half.new_empty(self._capacity, half.shape[1], longest, half.shape[2]) for half in pair]
            for pair in made
        ]

    def vacancies(self, waiting: deque[Row], samples: int) -> int:
        """Rows join several at a time, and a prompt's samples together, to share their prefill."""
        room = self._capacity - len(self.rows)
        wave = min(max(samples, self._capacity // 8), self._capacity, len(waiting))
        return min(room - room % samples or room, len(waiting)) if room >= wave else 0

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
        for similar in alike.values():
            for batch in group(self._model, [Branch(row.prompt, (), ()) for row in similar]):
                some = [similar[index] for index in batch]
                final |= zip(some, self._prefill(some), strict=True)
        return self._runner.logits(torch.stack([final[row] for row in rows]))

    @torch.no_grad()
    def step(self) -> Logits:
        self._clear_room()
        count, length = len(self.rows), max(map(len, self.rows))
        tokens = torch.tensor([row.generated[-1:] for row in self.rows])
        positions = torch.tensor([[len(row) - 1] for row in self.rows])
        states, arguments = self._runner.prepare(tokens, positions)
        queries = on_device_of(states, positions)[..., None]
        keys = torch.arange(length, device=states.device)[None, None]
        masks = {
            reach: self._runner.mask(layer, keys <= queries, queries, keys, states.dtype)
            for reach, layer in {r: n for n, r in enumerate(self._runner.reaches)}.items()
        }
        slots, places = torch.arange(count), positions[:, 0]

        def exchange(layer: int, *made: Tensor) -> KeyValues:
            keys, values = self._buffers[layer]
            for buffer, new in zip((keys, values), made, strict=True):
                buffer[on_device_of(new, slots), :, on_device_of(new, places)] = new[:, :, 0]
            return keys[:count, :, :length], values[:count, :, :length]

        pass_ = Pass(self.rows, [[slot] for slot in range(count)])
        for layer, reach in enumerate(self._runner.reaches):
            output = self._runner.run(
                layer, states, arguments, masks[reach], partial(exchange, layer)
            )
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

    def _laid_out(self, prompts: Sequence[tuple[int, ...]]) -> tuple[TokenTree, Layout]:
        branches = [Branch(prompt, (), range(len(prompt))) for prompt in prompts]
        tree = TokenTree.grow(branches, self._model.encoder.roles)
        return tree, Layout(self._runner, tree, tree.nodes, token_budget=token_budget(self._model))

    def _prefill(self, rows: Sequence[Row]) -> Float[Tensor, "row d_model"]:
        tree, layout = self._laid_out([row.prompt for row in rows])
        pass_, nodes = Pass(rows, tree.reads), tree.slots
        slots = torch.cat([torch.full([len(row)], self.rows.index(row)) for row in rows])
        places = tree.nodes.position[nodes]
        states = layout.embeddings
        for layer, buffers in enumerate(self._buffers):
            output, pool = layout.run(layer, states)
            states = pass_(layer, output[0])[None]
            for buffer, new in zip(buffers, layout.by_node(layer, pool), strict=True):
                there = partial(on_device_of, new)
                buffer[there(slots), :, there(places)] = new[there(nodes)]
        pass_.log_firings()
        return states[0, [path[-1] for path in tree.reads]]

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
