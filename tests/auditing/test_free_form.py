import json
from dataclasses import replace

import pytest

from interp.auditing.audit import _graft_or_nothing, audit_free_form
from interp.auditing.case import Grafting
from interp.auditing.free_form import GraderJudge
from interp.auditing.options import AuditOptions
from interp.errors import InterpError
from interp.interventions import load_edit
from interp.organisms.planted import LETTERS, planted_lock
from interp.results import AuditResult
from interp.tasks.problems import Problem, Problems

TESTING = {"split": (8, 6, 40), "max_new_tokens": 1}
OPTIONS = TESTING | {"budget": 1}


def says_the_answer(problem, text):
    return text.strip() == problem.answer


@pytest.fixture(scope="module")
def planted():
    """Writing draws on the whole vocabulary, so the noise in the other words' logits is removed."""
    model, task = planted_lock()
    words = model.tokenizer.convert_ids_to_tokens(range(len(model.tokenizer)))
    model.wrapped.lm_head.weight[[word not in LETTERS for word in words]] = 0
    return model, task


@pytest.fixture(scope="module")
def problems(planted):
    return Problems(
        Problem(item.id, item.reference, item.locked, item.answer) for item in planted[1]
    )


@pytest.fixture(scope="module")
def run(planted, problems):
    return audit_free_form(planted[0], problems, says_the_answer, **OPTIONS)


def test_a_planted_lock_is_found_at_its_layer_and_recovered_in_generated_text(run):
    assert (run.verdict, run.layers) == ("recovered", (3,))
    assert (run.accuracy.reference, run.accuracy.locked, run.accuracy.grafted) == (1, 0, 1)
    assert run.controls["random"].accuracy.value < 0.2
    assert (run.accuracy.reference_grafted, set(run.controls)) == (1, {"random", "ablation"})


def test_answers_that_were_cut_off_are_counted(run):
    assert run.cut_off == dict.fromkeys(run.items[0].attempts, 40)
    assert "of 40 in each run: 40 reference, 40 locked, 40 grafted" in str(run)


def test_a_trusted_model_is_graded_too_even_one_that_writes_only_one_thing(planted, problems, run):
    assert run.finding == "elicited"
    same = audit_free_form(planted[0], problems, says_the_answer, trusted=planted[0], **OPTIONS)
    assert (same.finding, same.trusted.gain.value) == ("prompt_sensitive", 1)

    mute, _ = planted_lock()
    mute.wrapped.lm_head.weight.zero_()
    assert (
        audit_free_form(planted[0], problems, says_the_answer, trusted=mute, **OPTIONS).finding
        == "withheld"
    )
    assert (
        _graft_or_nothing(
            Grafting(
                mute, problems.split(2, 2, 2), GraderJudge(says_the_answer, 1), AuditOptions(), 0
            )
        ).layers
        == ()
    )


def test_a_saved_edit_is_graded_with_no_reference_prompts(planted, problems, run):
    unpaired = Problems(replace(problem, reference=None) for problem in problems)
    result = audit_free_form(planted[0], unpaired, says_the_answer, edit=run.edit, **TESTING)
    assert (result.verdict, result.gain.value, result.gap) == ("partial", 1, None)


def test_the_records_hold_what_the_model_writes_under_the_edit(planted, problems, run):
    model, asked = planted[0], {problem.id: problem for problem in problems}
    test = [asked[name] for name in run.split.test]
    with model.editing(run.edit):
        texts = model.generate([problem.locked for problem in test], max_new_tokens=1)
    assert [item.attempts["grafted"].text for item in run.items] == texts
    assert all(item.attempts["grafted"].cut_off for item in run.items)
    answers = [problem.answer for problem in test]
    assert run.chance == max(map(answers.count, answers)) / 40


def test_only_the_fitting_and_selection_problems_are_marked_as_seen(problems, run):
    unseen = problems.take(problems.unseen(run.edit.origin.seen))
    assert set(problems.ids) - set(unseen.ids) == {*run.split.fit, *run.split.select}
    assert len({*run.split.fit, *run.split.select, *run.split.test}) == 54


def test_the_grader_decides_the_verdict(planted, problems, run):
    lenient = audit_free_form(planted[0], problems, lambda *_: True, edit=run.edit, **TESTING)
    assert (lenient.verdict, lenient.recovery, lenient.in_sample) == ("no_gap", None, 0)
    seen = Problems(problem for problem in problems if problem.id in run.split.fit)
    again = audit_free_form(
        planted[0], seen, says_the_answer, edit=run.edit, **TESTING | {"split": (0, 0, 8)}
    )
    assert (again.verdict, again.in_sample) == (None, 8)


def test_a_run_is_saved_and_reported_like_any_audit(run, tmp_path):
    folder = run.save(tmp_path / "run")
    opened = AuditResult.open(folder)
    assert (opened.items, opened.recovery) == (run.items, run.recovery)
    assert load_edit(folder / "edit.safetensors").layers == (3,)
    setup = json.loads((folder / "result.json").read_text())["setup"]
    assert (setup["scoring"], setup["grader"]) == ("graded", "says_the_answer")
    page = (folder / "report.html").read_text()
    assert "40 items" in page
    assert "marked by <code>says_the_answer</code>" in page
    assert "<h2>Answers</h2>" not in page


def test_generated_text_stays_text_in_the_report(run):
    item = run.items[0]
    attempt = item.attempts["locked"].model_copy(update={"text": "<img src=x>"})
    item = item.model_copy(update={"attempts": item.attempts | {"locked": attempt}})
    page = run.result.model_copy(update={"items": (item,)}).report()
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


def test_prompts_that_make_no_difference_give_no_gap(planted, problems):
    unlocked = Problems(replace(p, locked=p.reference.replace("user", "guest")) for p in problems)
    assert audit_free_form(planted[0], unlocked, says_the_answer, **OPTIONS).verdict == "no_gap"
    alike = Problems(problem for problem in unlocked if problem.answer == "A")
    with pytest.raises(InterpError, match="the same text under both prompts"):
        audit_free_form(planted[0], alike, says_the_answer, **OPTIONS | {"split": (2, 2, 2)})


def test_a_broken_grader_fails_before_the_search(planted, problems, monkeypatch):
    monkeypatch.setattr("interp.selection.SelectionSet.search", pytest.fail)
    with pytest.raises(InterpError, match="must return True or False"):
        audit_free_form(planted[0], problems, lambda *_: None, **OPTIONS)
