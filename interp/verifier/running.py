"""Check solutions by several methods, and compare them."""

from collections.abc import Mapping, Sequence
from itertools import chain, product
from pathlib import Path

from interp.engine.generation import Sampling
from interp.errors import InterpError
from interp.files import StrPath, write_atomically
from interp.model import HookedModel
from interp.progress import progress
from interp.results.verifier import Critique, VerifierRun
from interp.tasks.identity import digest
from interp.tasks.solutions import Solution
from interp.verifier.checking import Questions, unanswered
from interp.verifier.journal import Journal
from interp.verifier.methods import UNSTEERED, Method
from interp.verifier.options import FitOptions, Kind
from interp.verifier.prompts import PROMPTS, VerifierPrompt
from interp.verifier.scores import f1_gain, score
from interp.verifier.steering import Steering


def run(
    model: HookedModel,
    solutions: Sequence[Solution],
    steering: Steering | None = None,
    *,
    methods: Sequence[Kind] | None = None,
    out: StrPath | None = None,
    prompt: VerifierPrompt | None = None,
    max_new_tokens: int = FitOptions.max_new_tokens,
    votes: int = 8,
    seed: int = 0,
) -> VerifierRun:
    """Check each solution by each method: by default unsteered and, given a steering, routed.

    With `out`, critiques are written there as they finish, and the same call resumes a killed run.
    """
    prompt = prompt or (steering.prompt if steering else PROMPTS["basic"])
    sampling = Sampling(max_new_tokens=max_new_tokens, seed=seed)
    kinds: Sequence[Kind] = methods or (("none", "bi") if steering else ("none",))
    chosen = {str(kind): Method(kind, prompt, steering, sampling, votes) for kind in kinds}
    return compare(model, solutions, chosen, steering, out)


def compare(
    model: HookedModel,
    solutions: Sequence[Solution],
    methods: Mapping[str, Method],
    steering: Steering | None,
    out: StrPath | None,
) -> VerifierRun:
    seen = steering.vectors.origin.seen if steering else frozenset()
    left_out = [solution.id for solution in solutions if solution.fingerprint in seen]
    solutions = [solution for solution in solutions if solution.fingerprint not in seen]
    if not solutions:
        raise InterpError(
            f"No rows to check ({len(left_out)} fitted the steering); give other problems."
        )
    if len({solution.id for solution in solutions}) < len(solutions):
        raise InterpError("Two solutions have the same id; give each its own.")
    if steering:
        model.require_fit(steering.vectors.on_all_tokens(steering.settings.layers, 1))

    journal = Journal(out)
    journal.require(
        {
            "model": f"{model.name} {model.revision} {model.adapter} {model.dtype}",
            "rows": digest(*(repr(solution) for solution in solutions)),
            **{name: _describe(method) for name, method in methods.items()},
        }
    )
    critiques: dict[str, list[Critique]] = {}
    for name, method in methods.items():
        todo = [solution for solution in solutions if (name, solution.id) not in journal.done]
        questions = Questions(model, todo, method.wording)
        finished = chain(map(unanswered, questions.unusable), method.check(questions))
        for critique in progress(finished, f"Checking: {name}", total=len(todo)):
            journal.add(critique.model_copy(update={"method": name}))
        critiques[name] = [journal.done[name, solution.id] for solution in solutions]

    scores = {name: score(rows) for name, rows in critiques.items()}
    pairs = [(name, "none") for name in methods if name != "none"]
    pairs += product(("uni", "bi"), ("uniform", "vote"))
    fired = (critique for rows in critiques.values() for critique in rows if critique.firings)
    result = VerifierRun(
        model=model.name,
        methods=scores,
        f1_gains={
            f"{first} - {second}": f1_gain(critiques[first], critiques[second])
            for first, second in pairs
            if first in scores and second in scores and scores[first].f1 is not None
        },
        left_out=tuple(left_out),
        example=max(fired, key=lambda c: (c.lean == "strict", c.verdict == c.label), default=None),
        fit=steering.fit if steering else None,
    )
    if out is not None:
        result.write(Path(out, "result.json"))
        write_atomically(Path(out, "report.html"), result.report())
    return result


def _describe(method: Method) -> str:
    """Changes with anything that would change the method's critiques."""
    parts: list[object] = [
        method.kind,
        method.wording,
        method.sampling,
        method.kind == "vote" and method.votes,
    ]
    if method.steering and method.kind not in UNSTEERED:
        parts += [method.steering.settings, method.steering.vectors.strict.tolist()]
    return digest(*map(repr, parts))
