"""Generation under edits. Finished rows leave the batch, and waiting ones take their place.

transformers' own `generate` cannot give rows different edits or tell a hook which row is which
once rows come and go, so the loop is here; the model's blocks do all the computing.
"""

import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from interp.arguments import Count, checked
from interp.engine.blocks import UNLIMITED
from interp.engine.calls import require_finite
from interp.engine.decoders import CachedDecoder, PlainDecoder
from interp.engine.routing import fast_runner, length_limit
from interp.engine.rows import Firing, PromptStates, Row
from interp.engine.sampling import Sampling
from interp.errors import InterpError
from interp.interventions import Edit, Role
from interp.model import HookedModel, Prompts, as_batch
from interp.progress import progress

__all__ = ["Completion", "Route", "Sampling", "generate", "stream"]

Route = Callable[[int, PromptStates], Edit | None]
"""Chooses a prompt's edit from its index and its prefill, before any token is generated."""

Edits = Edit | Sequence[Edit | None] | Route | None
Decoder = CachedDecoder | PlainDecoder


@dataclass(frozen=True)
class Completion:
    row: int
    """The prompt's index."""
    sample: int
    text: str
    tokens: tuple[int, ...]
    """What was generated, with the stop token if there was one."""
    stopped: bool
    """False if the text was cut off by `max_new_tokens`, by `stop` or by the model's context."""
    prompt_tokens: int
    firings: tuple[Firing, ...]
    prompt_states: PromptStates | None = field(default=None, repr=False)
    boundary_states: dict[int, Float[Tensor, "layer d_model"]] = field(
        default_factory=dict, repr=False
    )
    """With `keep_states`: every block's output at each paragraph break, by its token's index."""


@checked
def generate(
    model: HookedModel,
    prompts: Prompts,
    edits: Edits = None,
    *,
    sampling: Sampling | None = None,
    samples: Count = 1,
    keep_states: bool = False,
) -> list[Completion]:
    """Continue each prompt. The completions come in the prompts' order.

    Args:
        edits: One edit for all the prompts, a list with an edit or None for each, or a `Route`.
        samples: Completions for each prompt. They share its prefill.
        keep_states: Whether to fill in `prompt_states` and `boundary_states`.
    """
    batch = as_batch(prompts)
    done = stream(model, batch, edits, sampling=sampling, samples=samples, keep_states=keep_states)
    done_all = progress(done, "Generating", total=len(batch) * samples)
    return sorted(done_all, key=lambda completion: (completion.row, completion.sample))


@checked
def stream(
    model: HookedModel,
    prompts: Prompts,
    edits: Edits = None,
    *,
    sampling: Sampling | None = None,
    samples: Count = 1,
    keep_states: bool = False,
    names: Sequence[str] | None = None,
) -> Iterator[Completion]:
    """`generate`, yielding each completion as it finishes.

    A sample's randomness depends on the seed and on its prompt's name, by default its index.
    """
    sampling = sampling or Sampling()
    # Not in the generator, so that bad input fails here and the edits active now are the ones used.
    waiting = _rows(model, prompts, edits, sampling.seed, samples, keep_states, names)
    return _decode(model, waiting, edits if callable(edits) else None, sampling, samples)


def _decode(
    model: HookedModel, rows: Sequence[Row], route: Route | None, sampling: Sampling, samples: int
) -> Iterator[Completion]:
    """Rows past the length limit run apart, and one that reaches it is prefilled again there."""
    limit, context = length_limit(model), model.network.context_length or UNLIMITED
    decode = partial(_decode_rows, model, _router(model, route), sampling, samples)
    long = [row for row in rows if len(row) > limit]
    if short := deque(row for row in rows if len(row) <= limit):
        longest = min(context, len(short[0]) + sampling.max_new_tokens)
        decoder = (
            CachedDecoder(model, runner, longest=longest, n_rows=len(short))
            if (runner := fast_runner(model))
            else PlainDecoder(model, longest=longest)
        )
        yield from decode(decoder, short, limit, long)
    if long:
        decoder = PlainDecoder(model, longest=min(context, len(long[0]) + sampling.max_new_tokens))
        yield from decode(decoder, deque(long), UNLIMITED, [])


def _decode_rows(
    model: HookedModel,
    router: Callable[[Row], tuple[Edit, ...]],
    sampling: Sampling,
    samples: int,
    decoder: Decoder,
    waiting: deque[Row],
    limit: int,
    outgrown: list[Row],
) -> Iterator[Completion]:
    context = model.network.context_length
    while waiting or decoder.rows:
        if waiting and (count := decoder.vacancies(waiting, samples)):
            rows = [waiting.popleft() for _ in range(count)]
            logits = decoder.admit(rows)
            for row in rows:
                row.edits += () if row.generated else router(row)
        else:
            rows, logits = list(decoder.rows), decoder.step()

        require_finite(model, logits.amax(-1))
        draws = torch.tensor([1 - row.rng.random() for row in rows])
        for row, token in zip(rows, sampling.choose(logits, draws).tolist(), strict=True):
            stopped = token in model.stop_tokens
            row.generated.append(token)
            full = len(row.generated) == sampling.max_new_tokens or len(row) == context
            if stopped or full or (sampling.stop and _just_wrote(model, row, sampling.stop)):
                decoder.release(row)
                yield _completion(model, row, stopped)
            else:
                role, row.newlines = model.encoder.next_role(token, row.newlines)
                row.roles.append(role)
                if len(row) > limit:
                    decoder.release(row)
                    outgrown.append(row)


def _rows(
    model: HookedModel,
    prompts: Prompts,
    edits: Edits,
    seed: int,
    samples: int,
    keep_states: bool,
    names: Sequence[str] | None,
) -> list[Row]:
    """Longest prompt first, so that rows that run together are about as long as each other."""
    batch = as_batch(prompts)
    shared = edits if isinstance(edits, Edit) else None
    per_prompt = edits if isinstance(edits, Sequence) else [shared] * len(batch)
    names = [str(index) for index in range(len(batch))] if names is None else names
    for what, count in (("edits", len(per_prompt)), ("names", len(names))):
        if count != len(batch):
            raise InterpError(f"Got {count} {what} for {len(batch)} prompts; give one each.")
    for edit in set(filter(None, per_prompt)):
        model.require_fit(edit)

    rows = []
    for index, (prompt, own, name) in enumerate(zip(batch, per_prompt, names, strict=True)):
        tokens = model.encoder.prompt(prompt, name=f"Prompt {name}")
        rows += [
            Row(
                index=index,
                sample=sample,
                prompt=tokens,
                roles=model.encoder.roles(tokens),
                edits=(*model.active_edits, *filter(None, [own])),
                rng=random.Random(f"{seed} {name} {sample}"),
                keeps_prompt=keep_states or callable(edits),
                keeps_boundaries=keep_states,
            )
            for sample in range(samples)
        ]
    return sorted(rows, key=len, reverse=True)


def _router(model: HookedModel, route: Route | None) -> Callable[[Row], tuple[Edit, ...]]:
    """The route is asked once for each prompt, however many samples it has."""
    chosen: dict[int, tuple[Edit, ...]] = {}

    def edits_for(row: Row) -> tuple[Edit, ...]:
        if route and row.index not in chosen:
            chosen[row.index] = _routed(model, route(row.index, row.read_prompt()))
        return chosen.get(row.index, ())

    return edits_for


def _routed(model: HookedModel, edit: Edit | None) -> tuple[Edit, ...]:
    if edit is None:
        return ()
    if edit.reaches(Role.DECISION):
        raise InterpError(
            "A routed edit is chosen after the prompt has run, so its positions must be "
            "'generated' or 'boundary'."
        )
    model.require_fit(edit)
    return (edit,)


def _just_wrote(model: HookedModel, row: Row, texts: Sequence[str]) -> bool:
    # A token is at least a byte, so a text that has just been completed lies in this many.
    recent = max(len(text.encode()) for text in texts)
    before = (*row.prompt[-4:], *row.generated[:-recent])
    written = model.encoder.text_after(before, row.generated[-recent:])
    return any(text in written for text in texts)


def _completion(model: HookedModel, row: Row, stopped: bool) -> Completion:
    return Completion(
        row=row.index,
        sample=row.sample,
        text=model.encoder.text_after(row.prompt, row.generated[:-1] if stopped else row.generated),
        tokens=tuple(row.generated),
        stopped=stopped,
        prompt_tokens=len(row.prompt),
        firings=tuple(sorted(row.firings)),
        prompt_states=row.read_prompt() if row.keeps_boundaries else None,
        boundary_states=row.read_boundaries(),
    )
