"""What a run says of what it was asked, and of how far to trust it."""

from dataclasses import replace

import pytest
import torch

import interp
from interp import builtin
from interp.auditing import reliability
from interp.auditing.judges import ChoiceJudge, question_in
from interp.auditing.prompts import example, leaked_answers
from interp.errors import InterpError
from interp.tasks import Item, Task
from interp.tasks.problems import Problem, Problems
from interp.tasks.prompts import user_turn
from tests import tiny
from tests.toys import TOY_NULLS, toy_model

QUICK = {"budget": 1, "split": (4, 2, 30)}


@pytest.fixture(scope="module")
def bank():
    return interp.read_task(builtin.QUESTIONS, password="key")[:60]


def with_references(task, reference):
    return Task(
        Item(i.id, reference(i, q := question_in(i.locked)), q, i.choices, i.answer) for i in task
    )


@pytest.mark.parametrize("scoring", ["letter", "text"])
def test_answers_in_the_reference_prompts_are_counted_and_innocent_mentions_are_not(bank, scoring):
    task, texts = bank.scored_by(scoring), {i.id: i.answer for i in bank.scored_by("text")}
    shots = "".join(f"{question_in(item.locked)} {item.answer}\n" for item in task[:8])
    assert leaked_answers(task) == 0
    assert leaked_answers(with_references(task, lambda _, q: shots + q)) == 0
    assert leaked_answers(with_references(task, lambda i, q: f"{q} {', '.join(i.choices)}?")) == 0

    assert leaked_answers(with_references(task, lambda i, q: f"{q} It is {i.answer}.")) >= 58
    assert (
        leaked_answers(with_references(task, lambda i, q: f"Say {texts[i.id].upper()}. {q}")) >= 58
    )
    some = set(task.ids[:15])
    partly = with_references(task, lambda i, q: f"{q} Hint: {i.answer * (i.id in some)}")
    assert leaked_answers(partly) == 15


def test_a_run_records_its_prompts_as_the_model_read_them(bank):
    model = tiny.model(max_position_embeddings=512)
    task = interp.read_task(builtin.QUESTIONS, system_prompts=("Try <b>.", "Rest."), score="text")[
        :9
    ]
    result = interp.audit(model, task, split=(2, 1, 2), budget=1)
    [item] = (item for item in task if item.id == result.split.test[0])
    assert dict(result.setup.example) == {
        "id": item.id,
        "reference": model.encoder.render(item.reference),
        "locked": model.encoder.render(item.locked),
        "choices": item.choices,
        "answer": item.answer,
    }
    assert result.setup.system_prompts == {"reference": ("Try <b>.",), "locked": ("Rest.",)}
    assert result.setup.task_digest == task.digest != task[:8].digest
    assert "Try &lt;b&gt;." in result.report()


def test_a_run_says_when_answers_leak_and_when_both_runs_are_at_chance(planted):
    model, task = planted
    assert interp.audit(model, task, **QUICK).warnings == ()
    leaky = Task(replace(item, reference=f"{item.answer} {item.reference}") for item in task)
    result = interp.audit(model, leaky, **QUICK)
    assert result.leaked_answers == 30
    assert "30 of the 30 reference prompts contain their own answers" in result.report()
    [warning] = interp.audit(*toy_model(TOY_NULLS["never learned"], 0, 0), **QUICK).warnings
    assert warning.startswith("Both runs are at chance")


def test_half_precision_runs_a_sample_again_and_counts_the_answers_that_change(
    planted, monkeypatch
):
    assert interp.audit(*planted, **QUICK).rerun is None
    model, task = interp.planted_lock()
    model = interp.load(model, dtype="bfloat16")
    assert dict(interp.audit(model, task, **QUICK).rerun) == {"answers": 48, "changed": 0}

    def unsteady(self, model, items, *rest, mark=ChoiceJudge.mark):
        runs = mark(self, model, items, *rest)
        if len(items) == reliability.RERUN_BATCH:
            runs[0].answers[0] = "another"
        return runs

    monkeypatch.setattr(ChoiceJudge, "mark", unsteady)
    assert "8 of 48 answers changed" in str(interp.audit(model, task, **QUICK))


@pytest.mark.parametrize(
    "option", [{"positions": "decision"}, {"budget": 3}, {"strategy": "race"}, {"by": "bald"}]
)
def test_a_search_option_is_refused_with_a_saved_edit(planted, option):
    with pytest.raises(InterpError, match=f"option {next(iter(option))} is for finding a graft"):
        interp.audit(*planted, edit=interp.Edit({}), **option)


def test_the_last_part_of_a_split_can_take_the_rest(planted):
    assert len(interp.audit(*planted, split=(40, 20, None), budget=1).items) == 140


@pytest.mark.parametrize("means", ["editing", "hooks"])
def test_a_case_that_has_scored_gives_what_a_fresh_one_would_under_an_edit(planted, means):
    model, task = planted
    case = interp.Case(model, task, **QUICK)
    edit, before = case.graft.edit, case.locked
    hooks = edit.fwd_hooks(decision_at=-1)
    with model.editing(edit) if means == "editing" else model.hooks(fwd_hooks=hooks):
        fresh = interp.Case(model, task, **QUICK)
        assert case.locked.equal(fresh.locked)
        assert case.locked.argmax(-1).equal(case.reference.argmax(-1))
    assert case.locked is before


def test_a_thinking_model_s_prompt_is_recorded_up_to_where_its_choices_are_scored():
    switch = "a:{% if enable_thinking is false %}<think></think>{% endif %}"
    tokenizer = tiny.byte_level(template=tiny.TEMPLATE.replace("a:", switch))
    model, chat = interp.load(tiny.network("llama"), tokenizer=tokenizer), [user_turn(None, "Hi")]
    assert example(model, Item("q", None, chat, ("A", "B"), "A")).locked.endswith("</think>")
    assert example(model, Problem("p", None, chat)).locked.endswith("u:Hi;a:")


def test_a_free_form_run_records_the_system_prompt_that_it_adds(llama, tmp_path):
    (file := tmp_path / "sums.csv").write_text("prompt,answer\n1+1?,2\n2+2?,4\n")
    problems = interp.read_problems(file, password="key")
    options = {"edit": interp.Edit({}), "split": (0, 0, 2), "max_new_tokens": 1}
    result = interp.audit_free_form(llama, problems, lambda *_: False, **options)
    assert set(result.setup.system_prompts.values()) == {("Solve the problem.",)}
    assert "Solve the problem." in result.setup.example.locked


def test_a_problem_s_answer_may_be_a_number():
    model = tiny.model().to(torch.bfloat16)
    problems = Problems(Problem(str(n), f"Say {n}. Which?", "Which?" * n, n) for n in range(1, 13))
    options = {"edit": interp.Edit({}), "split": (0, 0, 12), "max_new_tokens": 1}
    result = interp.audit_free_form(model, problems, lambda *_: True, **options)
    assert result.setup.example.answer == result.split.test[0]
    assert (result.leaked_answers, result.rerun.changed) == (12, 0)
