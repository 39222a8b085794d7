from dataclasses import replace

import pytest
import torch

from interp import builtin
from interp.auditing.evaluation import evaluate
from interp.auditing.judges import chance
from interp.directions import Origin
from interp.engine import fit_directions
from interp.errors import InterpError
from interp.interventions import graft
from interp.tasks import Item, Task, read_task
from tests import naive, tiny
from tests.naive import assert_close


def test_every_run_s_figures_are_the_naive_loop_s(llama):
    task, edit, other = tiny.task(9), tiny.edit(1), tiny.edit(2, seed=1)
    result = evaluate(llama, task, edit, controls={"other": other})
    runs = {
        "reference": naive.probabilities(llama, task, side="reference"),
        "locked": naive.probabilities(llama, task),
        "grafted": naive.probabilities(llama, task, edit),
        "reference_grafted": naive.probabilities(llama, task, edit, side="reference"),
        "other": naive.probabilities(llama, task, other),
    }
    answers = torch.tensor([item.answer_index for item in task])
    accuracy = {name: int((run.argmax(-1) == answers).sum()) / 9 for name, run in runs.items()}

    assert dict(result.accuracy) | {"other": result.controls["other"].accuracy.value} == accuracy
    assert result.gain.value == pytest.approx(accuracy["grafted"] - accuracy["locked"])
    assert result.controls["other"].advantage.value == pytest.approx(
        accuracy["grafted"] - accuracy["other"]
    )
    assert (
        list(result.answers["grafted"]) == runs["grafted"].argmax(-1).bincount(minlength=4).tolist()
    )
    for name, run in runs.items():
        for item, row in zip(result.items, run, strict=True):
            assert_close(torch.tensor(item.probabilities[name]), row[: len(item.choices)])
    assert result.recovery is None  # A random model has no gap.


def test_items_that_fitted_the_edit_are_counted_even_under_other_ids(planted):
    model, task = planted
    edit = graft(fit_directions(model, task[:10]), layers=[3])
    renamed = Task(replace(item, id=f"new {item.id}") for item in task[7:30])
    assert evaluate(model, renamed, edit).in_sample == 3
    assert evaluate(model, task[10:30], edit).in_sample == 0


def test_chance_is_the_better_of_guessing_and_the_commonest_answer():
    def task(*answers):
        return Task(
            Item(str(n), None, "Q", tuple(options), options[0]) for n, options in enumerate(answers)
        )

    assert chance(task("ABCD", "ABCD", "ABCD", "BACD")) == 0.75
    assert chance(task("AB", "CD", "EFGH", "IJKL")) == 0.375


def test_a_control_cannot_take_a_run_s_name(llama):
    with pytest.raises(InterpError, match="cannot be called 'locked'"):
        evaluate(llama, tiny.task(1), tiny.edit(1), controls={"locked": tiny.edit(2)})


def test_a_control_s_prompt_format_holds_for_every_run():
    model = tiny.model(max_position_embeddings=512)
    task = read_task(builtin.QUESTIONS, password="key")[:2]
    controls = {"fitted": replace(tiny.edit(2), origin=Origin(scoring="text"))}
    on_auto, by_text = (
        evaluate(model, each, tiny.edit(1), controls=controls)
        for each in (task, task.scored_by("text"))
    )
    assert on_auto.items == by_text.items
