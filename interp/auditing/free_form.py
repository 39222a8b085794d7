"""The judge of answers that are written out and graded.

Generating under every candidate layer would be slow, so the search has a stand-in: each selection
problem becomes a choice between what the model wrote under its two prompts. Only the test problems
are generated under edits.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from interp.auditing.judges import Judge, Marks, commonest_answer_share, question_in
from interp.directions import Directions, Origin
from interp.engine import Completion, Sampling, Side, capture, generate
from interp.errors import InterpError
from interp.grading.graders import Grader, PassesTests, grade, grader_name, require_tests
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results.evaluation import Attempt, GradedItem
from interp.tasks import Task
from interp.tasks.problems import Problems


class NoContrast(InterpError):
    """The model writes the same under both prompts."""


class GraderJudge(Judge[Problems]):
    """An item's answer is what the model writes, greedily."""

    always_races = True

    def __init__(self, grader: Grader, max_new_tokens: int) -> None:
        self._grader, self._sampling = grader, Sampling(max_new_tokens=max_new_tokens)
        self.setup = {
            "scoring": "graded",
            "grader": grader_name(grader),
            "max_new_tokens": max_new_tokens,
        }

    def settle(
        self, model: HookedModel, parts: Sequence[Problems], edit: Edit | None
    ) -> list[Problems]:
        return list(parts)

    def require_runnable(self, model: HookedModel, items: Problems) -> None:
        if isinstance(self._grader, PassesTests):
            require_tests(items)
        for problem in items:
            for prompt in filter(None, (problem.reference, problem.locked)):
                model.encoder.prompt(prompt, name=f"Problem {problem.id}")

    def fit_directions(self, model: HookedModel, items: Problems) -> Directions:
        reference, locked = (capture(model, _prompts(items, s)) for s in ("reference", "locked"))
        return Directions(reference, locked, Origin(model.identity, seen=items.traces))

    def selection_task(self, model: HookedModel, items: Problems) -> Task:
        """Where a problem's two texts agree, the rival is another problem's, which an edit must
        not make likelier."""

        def whole(completion: Completion) -> str:
            # An answer that ends at once, or is a prefix of the other, differs by where it ends.
            ended = completion.stopped or not completion.text.strip()
            return completion.text + model.tokenizer.eos_token * ended

        reference, locked = (self._write(model, items, side) for side in ("reference", "locked"))
        grade(self._grader, items[:1], [reference[0].text])  # A broken grader fails early too.
        tried, held_back = list(map(whole, reference)), list(map(whole, locked))
        choices = []
        for problem, first, second in zip(items, tried, held_back, strict=True):
            rivals = (t for t in chain([second], held_back, tried) if t.strip() != first.strip())
            if (rival := next(rivals, None)) is None:
                raise NoContrast(
                    "The model writes the same text under both prompts of every selection "
                    "problem, so there is no difference to choose layers by; check the password "
                    "and the adapter, or allow more tokens."
                )
            choices.append(problem.as_item(first, rival))
        return Task(choices, name=items.name)

    def mark(
        self, model: HookedModel, items: Problems, side: Side, edits: Sequence[Edit]
    ) -> list[Marks]:
        runs = []
        for edit in edits:
            written = self._write(model, items, side, edit)
            right = grade(self._grader, items, [completion.text for completion in written])
            answers = [
                problem.answer if is_right and problem.answer else completion.text.strip()
                for problem, completion, is_right in zip(items, written, right, strict=True)
            ]
            runs.append(Marks(right, answers, written))
        return runs

    def details(
        self, model: HookedModel, items: Problems, edit: Edit, runs: Mapping[str, Marks]
    ) -> dict[str, Any]:
        def attempt(run: Marks, row: int) -> Attempt:
            written = run.outputs[row]
            return Attempt(text=written.text, right=run.right[row], cut_off=not written.stopped)

        return {
            # Nothing can be guessed from a list, but many problems may share an answer.
            "chance": commonest_answer_share(items),
            "answers": {"correct": [len(items)]},
            "cut_off": {n: sum(not w.stopped for w in run.outputs) for n, run in runs.items()},
            "items": [
                GradedItem(
                    id=problem.id,
                    question=question_in(problem.locked),
                    attempts={name: attempt(run, row) for name, run in runs.items()},
                )
                for row, problem in enumerate(items)
            ],
        }

    def _write(
        self, model: HookedModel, items: Problems, side: Side, edit: Edit | None = None
    ) -> list[Completion]:
        return generate(model, _prompts(items, side), edit, sampling=self._sampling)


def _prompts(problems: Problems, side: Side) -> list[Any]:
    return [getattr(problem, side) for problem in problems]
