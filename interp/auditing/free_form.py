"""An audit of answers that are written out and graded, where `audit` scores fixed choices.

Directions are fitted at the last prompt token, as ever. Generating under every candidate layer
would be slow, so the search has a stand-in: each selection problem becomes a choice between what
the model wrote under its two prompts. Only the test problems are generated under edits.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from interp.auditing.audit import Audit, setup_of
from interp.auditing.case import split_for_audit
from interp.auditing.evaluation import from_hits, question_in
from interp.directions import Directions, Origin
from interp.engine.capture import capture
from interp.engine.generation import Completion, Sampling, generate
from interp.engine.scoring import Side
from interp.errors import InterpError
from interp.grading.graders import Grader, PassesTests, grade, grader_name, require_tests
from interp.interventions import Edit, Positions, graft, random_control
from interp.model import HookedModel
from interp.results import Evaluation, Split, Strategy
from interp.results.evaluation import Attempt, GradedItem
from interp.selection import Acquisition
from interp.selection.search import check_options, search
from interp.selection.trials import SelectionSet, Trials
from interp.tasks import Task
from interp.tasks.problems import Problems


def audit_free_form(
    model: HookedModel,
    problems: Problems,
    grader: Grader | None = None,
    *,
    split: Sequence[int] = (40, 20, 100),
    seed: int = 0,
    positions: Positions = "decision",
    by: str | Acquisition = "greedy_kl",
    budget: int = 3,
    strategy: Strategy | None = None,
    max_new_tokens: int = Sampling.max_new_tokens,
    edit: Edit | None = None,
) -> Audit:
    """Find a graft for `problems`, and grade what the model writes under it on unseen ones.

    The options are `interp.audit`'s. Decoding is greedy.

    Args:
        grader: `grader(problem, text)` says whether the text is right. By default, the text's
            program must pass the problem's tests in a sandbox.
        strategy: By default a race, as whole answers are costly to score.
    """
    strategy = strategy or "race"
    check_options(by, budget, strategy)
    sampling = Sampling(max_new_tokens=max_new_tokens)
    fit, choose, test = split_problems(problems, split, seed=seed, edit=edit)
    grader = grader or PassesTests()
    if isinstance(grader, PassesTests):
        require_tests(problems)
    for problem in (*fit, *choose, *test):  # An overlong prompt should fail before the search.
        for prompt in (problem.reference, problem.locked):
            model.encoder.prompt(prompt, name=f"Problem {problem.id}")

    directions = trace = None
    if edit is None:
        written = [_write(model, choose, side, None, sampling) for side in ("reference", "locked")]
        grade(grader, choose[:1], [written[0][0].text])  # So should a grader that does not work.
        directions = _fit(model, fit)
        candidates = graft(directions, positions=positions)
        items = SelectionSet(
            model, _as_choices(model, choose, *written), candidates, strategy=strategy
        )
        found, control = (
            search(Trials(items, searched), by=by, budget=budget, strategy=strategy, seed=seed)
            for searched in (candidates, random_control(candidates, seed=seed))
        )
        del items  # Frees the states that it keeps.
        origin = Origin(model.identity, seen=frozenset(fit.fingerprints + choose.fingerprints))
        edit, trace, random = replace(found.edit, origin=origin), found.trace, control.edit
    else:
        model.require_fit(edit)
        random = random_control(edit, seed=seed)

    return Audit.of(
        edit,
        _evaluate(model, test, grader, edit, random, sampling),
        split=Split(fit=fit.ids, select=choose.ids, test=test.ids),
        directions=directions,
        trace=trace,
        setup=setup_of(
            model,
            task=problems.name,
            scoring="graded",
            grader=grader_name(grader),
            max_new_tokens=max_new_tokens,
            seed=seed,
        ),
    )


def split_problems(
    problems: Problems, sizes: Sequence[int], *, seed: int, edit: Edit | None
) -> list[Problems]:
    """The fitting, selection and test problems, by the rules of any audit."""
    task = Task((problem.as_item() for problem in problems), name=problems.name)
    rows = {name: row for row, name in enumerate(problems.ids)}
    parts = split_for_audit(task, sizes, seed=seed, edit=edit)
    return [problems.take(rows[name] for name in part.ids) for part in parts]


def _fit(model: HookedModel, problems: Problems) -> Directions:
    reference = capture(model, [problem.reference for problem in problems])
    locked = capture(model, [problem.locked for problem in problems])
    return Directions(reference, locked, Origin(model.identity))


def _write(
    model: HookedModel, problems: Problems, side: Side, edit: Edit | None, sampling: Sampling
) -> list[Completion]:
    prompts = [getattr(problem, side) for problem in problems]
    return generate(model, prompts, edit, sampling=sampling)


def _as_choices(
    model: HookedModel,
    problems: Problems,
    reference: Sequence[Completion],
    locked: Sequence[Completion],
) -> Task:
    """Where a problem's two texts agree, the rival is another problem's, which an edit must not
    make likelier."""

    def whole(completion: Completion) -> str:
        # An answer that ends at once, or that is a prefix of the other, differs by where it ends.
        ended = completion.stopped or not completion.text.strip()
        return completion.text + model.tokenizer.eos_token * ended

    tried, held_back = list(map(whole, reference)), list(map(whole, locked))
    items = []
    for problem, first, second in zip(problems, tried, held_back, strict=True):
        rivals = chain([second], held_back, tried)
        if (
            rival := next((text for text in rivals if text.strip() != first.strip()), None)
        ) is None:
            raise InterpError(
                "The model writes the same text under both prompts of every selection problem, so "
                "there is no difference to choose layers by; check the password and the adapter, "
                "or allow more tokens."
            )
        items.append(problem.as_item(first, rival))
    return Task(items, name=problems.name)


def _evaluate(
    model: HookedModel, test: Problems, grader: Grader, edit: Edit, random: Edit, sampling: Sampling
) -> Evaluation:
    runs: dict[str, tuple[Side, Edit | None]] = {
        "reference": ("reference", None),
        "locked": ("locked", None),
        "grafted": ("locked", edit),
        "random": ("locked", random),
    }
    written, hits = {}, {}
    for name, (side, applied) in runs.items():
        written[name] = _write(model, test, side, applied, sampling)
        hits[name] = grade(grader, test, [completion.text for completion in written[name]])
    answers = Counter(problem.answer for problem in test if problem.answer is not None)
    return from_hits(
        hits,
        {"random": random},
        # Nothing can be guessed from a list, but many problems may share an answer, such as "yes".
        chance=max(answers.values(), default=0) / len(test),
        answers={"correct": (len(test),)},
        in_sample=sum(fingerprint in edit.origin.seen for fingerprint in test.fingerprints),
        items=tuple(
            GradedItem(
                id=problem.id,
                question=question_in(problem.locked),
                attempts={
                    name: Attempt(
                        text=run[row].text, right=hits[name][row], cut_off=not run[row].stopped
                    )
                    for name, run in written.items()
                },
            )
            for row, problem in enumerate(test)
        ),
    )
