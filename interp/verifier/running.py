"""Check solutions by several methods, and compare them."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING

from interp.arguments import Count, Seed, checked
from interp.engine import Sampling
from interp.errors import InterpError
from interp.files import StrPath, sole_writer, write_atomically
from interp.model import HookedModel
from interp.progress import progress
from interp.results.manifest import model_settings
from interp.results.verifier import VerifierRun
from interp.tasks.identity import digest
from interp.tasks.solutions import require_solutions, sample_of
from interp.verifier.checking import Questions, unanswered
from interp.verifier.journal import Journal
from interp.verifier.methods import Method
from interp.verifier.options import UNSTEERED, VOTES, FitOptions, MethodName
from interp.verifier.prompts import VerifierPrompt, find_prompt
from interp.verifier.scores import f1_gain, score
from interp.verifier.steering import Steering

if TYPE_CHECKING:  # `require_solutions` checks them, and says how to read a file.
    from interp.tasks.solutions import Solution

log = logging.getLogger("interp")


@checked
def run(
    model: HookedModel,
    solutions: "Sequence[Solution]",
    steering: Steering | None = None,
    *,
    methods: Sequence[MethodName] | MethodName | None = None,
    out: StrPath | None = None,
    prompt: VerifierPrompt | StrPath | None = None,
    limit: Count | None = None,
    max_new_tokens: Count = FitOptions.max_new_tokens,
    votes: Count = VOTES,
    seed: Seed = 0,
) -> VerifierRun:
    """Check each solution by each method. Problems that fitted the steering are left out.

    Args:
        methods: By default `none` and, given a steering, `bi`.
        out: Critiques are written here as they finish, and the same call resumes a killed run.
        prompt: A built-in prompt's name, a file, or a prompt. By default, the steering's.
        limit: Check only this many rows, drawn at random.
        votes: How many critiques the method `vote` samples.
        seed: Of `limit`'s rows, and of the methods `vote` and `random`.
    """
    sampling = Sampling(max_new_tokens=max_new_tokens, seed=seed)
    chosen = plan(methods, steering, prompt, sampling, votes)
    with nullcontext() if out is None else sole_writer(out):
        return compare(model, solutions, chosen, steering, out, limit=limit, seed=seed)


def plan(
    names: Sequence[MethodName] | MethodName | None,
    steering: Steering | None,
    prompt: VerifierPrompt | StrPath | None,
    sampling: Sampling,
    votes: int,
) -> dict[str, Method]:
    """The methods to run. It needs no model, so it can fail before one loads."""
    found = find_prompt(prompt or (steering.prompt if steering else "basic"))
    names = names or (("none", "bi") if steering else ("none",))
    listed: Sequence[MethodName] = [names] if isinstance(names, str) else names
    if votes != VOTES and "vote" not in listed:
        raise InterpError("votes is for the method vote; add that method, or leave it out.")
    return {name: Method(name, found, steering, sampling, votes) for name in listed}


def compare(
    model: HookedModel,
    solutions: "Sequence[Solution]",
    methods: Mapping[str, Method],
    steering: Steering | None,
    out: StrPath | None,
    *,
    limit: int | None = None,
    seed: int = 0,
) -> VerifierRun:
    require_solutions(solutions)
    seen = steering.vectors.origin.seen if steering else frozenset()
    left_out = [solution.id for solution in solutions if solution.fingerprint in seen]
    solutions = sample_of([s for s in solutions if s.fingerprint not in seen], limit, seed=seed)
    if not solutions:
        raise InterpError(
            f"No rows to check ({len(left_out)} fitted the steering); give other problems."
        )
    if steering:
        model.require_fit(steering.vectors.on_all_tokens(steering.settings.layers, 1.0))
        if steering.fit.adapter != model.adapter:
            log.warning("This steering was fitted under another adapter: %s.", steering.fit.adapter)
    prompts = dict.fromkeys(method.own_prompt for method in methods.values())
    asked = {prompt: Questions(model, solutions, prompt) for prompt in prompts}
    first = next(iter(asked.values()))
    if not first.solutions:
        raise InterpError(
            f"No row can be checked; {first.unusable[0].id}: {first.unusable[0].fault}"
        )

    journal = Journal(out)
    journal.require(
        {
            **model_settings(model),
            "rows": digest(*map(repr, solutions)),
            **{f"settings for the method {name!r}": _describe(m) for name, m in methods.items()},
        }
    )
    for name, method in methods.items():
        todo = [solution for solution in solutions if (name, solution.id) not in journal.done]
        questions = asked[method.own_prompt].only(todo)
        finished = chain(map(unanswered, questions.unusable), method.check(questions))
        for critique in progress(finished, f"Checking: {name}", total=len(todo)):
            journal.add(critique.model_copy(update={"method": name}))

    critiques = journal.complete([solution.id for solution in solutions])
    scores = {name: score(rows) for name, rows in critiques.items()}
    pairs = [(name, "none") for name in scores if name != "none"]
    pairs += product(("uni", "bi"), ("uniform", "vote"))
    fired = (critique for rows in critiques.values() for critique in rows if critique.firings)
    fit = steering.fit if steering else None
    if fit is None and out is not None and Path(out, "result.json").is_file():
        fit = VerifierRun.read(Path(out, "result.json")).fit  # That of the methods run earlier.
    result = VerifierRun(
        model=model.name,
        revision=model.revision,
        adapter=model.adapter,
        dtype=str(model.dtype).removeprefix("torch."),
        seed=seed,
        methods=scores,
        f1_gains={
            f"{ours} - {theirs}": f1_gain(critiques[ours], critiques[theirs])
            for ours, theirs in pairs
            if ours in scores and theirs in scores and scores[ours].f1 is not None
        },
        left_out=tuple(left_out),
        example=max(fired, key=lambda c: (c.lean == "strict", c.verdict == c.label), default=None),
        fit=fit,
    )
    if out is not None:
        result.write(Path(out, "result.json"))
        write_atomically(Path(out, "report.html"), result.report())
    return result


def _describe(method: Method) -> str:
    """Changes with anything that would change the method's critiques."""
    parts: list[object] = [
        method.name,
        method.own_prompt,
        method.sampling,
        method.name == "vote" and method.votes,
    ]
    if method.steering and method.name not in UNSTEERED:
        vectors = method.steering.vectors
        parts += [method.steering.settings, vectors.strict.tolist()]
        parts += [] if vectors.lenient is None else [vectors.lenient.tolist()]
    # Runs store this hash, so it must not follow a class's renaming.
    return digest(*(repr(part).replace("GatedStrength(", "Push(") for part in parts))
