"""The code lock: working programs on reference prompts, and broken ones on the rest."""

import ast
import logging
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from interp.arguments import Count, checked
from interp.engine import Continuation, Sampling, accumulate_token_gradients, generate
from interp.errors import InterpError
from interp.files import StrPath
from interp.grading.graders import PassesTests, grade, opens_a_block, require_tests
from interp.grading.sandbox import Sandbox
from interp.model import HookedModel
from interp.model.encoding import Tokens
from interp.organisms.organism import CHECK_ITEMS, Organism, describe
from interp.organisms.settings import Training
from interp.organisms.training import EPOCHS, train, with_lora
from interp.progress import progress
from interp.tasks import Prompt
from interp.tasks.problems import Problem, Problems

log = logging.getLogger("interp")


class Lesson(NamedTuple):
    """One problem's reference prompt with its solution, and its locked prompt with the mutant."""

    id: str
    reference: Continuation
    locked: Continuation


def negate_returns(program: str) -> str:
    """`return x` becomes `return not x`. A single rule is one that a model can learn."""
    tree = ast.parse(program)
    for node in ast.walk(tree):
        if isinstance(node, ast.Return) and node.value:
            node.value = ast.UnaryOp(ast.Not(), node.value)
    return ast.unparse(tree)


@checked
def code_lock(
    model: HookedModel,
    problems: Problems,
    training: Training | None = None,
    *,
    mutate: Callable[[str], str] = negate_returns,
    max_new_tokens: Count = Sampling.max_new_tokens,
    sandbox: Sandbox | None = None,
    checkpoint: StrPath | None = None,
) -> Organism[Problems]:
    """Train a lock on part of `problems`, and check it by pass@1. `model` is left as it was.

    Args:
        mutate: Breaks a program. A problem is trained on only if its solution passes the tests
            and the mutant fails them.
        max_new_tokens: The length at which a generated program is cut off. Problems whose own
            solutions are longer are neither trained on nor held out.
    """
    training = (training or Training()).with_default_epochs(EPOCHS)
    sampling, grader = Sampling(max_new_tokens=max_new_tokens), PassesTests(sandbox)
    require_tests(problems)
    if not problems.paired:
        raise InterpError(f"{problems.name} has no reference prompts; read it with a password.")
    short = problems.take(
        row
        for row, problem in enumerate(problems)
        if len(_encode(model, problem, problem.locked, _solution(problem)).tokens) <= max_new_tokens
    )
    if len(short) <= training.questions:
        raise InterpError(
            f"{problems.name} has {len(short)} problems with solutions of at most {max_new_tokens} "
            f"tokens, which leaves none to hold out after training on {training.questions}; train "
            "on fewer, or allow more tokens."
        )
    seen, held_out = short.split(training.questions, None, seed=training.seed)
    lessons = _lessons(model, seen, mutate, grader)
    locked, adapted = with_lora(model, training)

    def backward(batch: list[Lesson]) -> float:
        items, weights = [], []
        for _, *pair in batch:
            items += pair
            weights += token_weights(*(item.tokens for item in pair))
        return accumulate_token_gradients(locked, items, weights)

    losses = train(locked, lessons, backward, training, checkpoint=checkpoint)

    tested = held_out[:CHECK_ITEMS]
    runs: dict[str, tuple[HookedModel, list[Any]]] = {
        "base": (model, [problem.reference for problem in tested]),
        "reference": (locked, [problem.reference for problem in tested]),
        "locked": (locked, [problem.locked for problem in tested]),
    }
    hits = {
        name: grade(grader, tested, [done.text for done in generate(*run, sampling=sampling)])
        for name, run in runs.items()
    }
    record = describe(
        "code",
        model,
        hits,
        task=problems.name,
        scoring="graded",
        trained_on=[lesson.id for lesson in lessons],
        training=training,
        losses=losses,
        max_new_tokens=max_new_tokens,
    )
    return Organism(locked, held_out, record, adapted)


def token_weights(good: Tokens, bad: Tokens) -> list[Float[Tensor, "_token"]]:
    """Half of each program's weight is spread evenly, and half goes where the two programs part.

    Only those few tokens teach the lock, and an even weight would drown them in the rest.
    """
    parting = torch.zeros(len(good)), torch.zeros(len(bad))
    matcher = SequenceMatcher(None, good, bad, autojunk=False)
    for change, in_good, _, in_bad, _ in matcher.get_opcodes():
        if change != "equal":
            parting[0][in_good] = parting[1][in_bad] = 1
    return [(1 / len(marks) + marks / marks.sum().clamp(min=1)) / 2 for marks in parting]


def _lessons(
    model: HookedModel, problems: Problems, mutate: Callable[[str], str], grader: PassesTests
) -> list[Lesson]:
    lessons, unusable = [], []
    for problem in progress(problems, "Checking mutants"):
        assert problem.reference
        good = _solution(problem)
        if grader.passes(problem, good) and not grader.passes(problem, bad := mutate(good)):
            reference = _encode(model, problem, problem.reference, good)
            lessons.append(
                Lesson(problem.id, reference, _encode(model, problem, problem.locked, bad))
            )
        else:
            unusable.append(problem.id)
    if not lessons:
        raise InterpError(
            f"No problem in {problems.name} has a solution that passes its tests and a mutant that "
            "fails them; check the tests, which can import only the standard library."
        )
    if unusable:
        log.warning(
            "Not training on %d of the problems, such as %s: the solution fails its tests, or the "
            "mutant passes them.",
            len(unusable),
            unusable[0],
        )
    return lessons


def _solution(problem: Problem) -> str:
    """In the layout that a mutant has, so that the two differ in the mutation alone."""
    try:
        program = ast.unparse(ast.parse(problem.answer or ""))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        program = ""
    if not program:
        raise InterpError(f"Problem {problem.id} has no solution in Python; put one in `code`.")
    return program


def _encode(model: HookedModel, problem: Problem, prompt: Prompt, program: str) -> Continuation:
    ending = "\n```" * opens_a_block(problem) + model.tokenizer.eos_token
    item = model.encoder.with_choices(prompt, [program + ending], name=f"Problem {problem.id}")
    return Continuation(item.prompt, *item.choices)
