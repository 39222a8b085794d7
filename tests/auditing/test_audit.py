import json
from dataclasses import replace
from pathlib import Path

import pytest

from interp import builtin
from interp.auditing.audit import audit
from interp.auditing.case import Case
from interp.auditing.evaluation import evaluate
from interp.errors import InterpError
from interp.interventions import load_edit
from interp.organisms.planted import planted_lock
from interp.results import AuditResult
from interp.tasks import Task, read_task
from tests import tiny

SAMPLE = Path(__file__).parents[1] / "samples" / "run-v1"
SMALL = (8, 6, 40)


@pytest.fixture(scope="module")
def found(planted):
    return audit(*planted)


def unseen(task, found):
    used = {*found.split.fit, *found.split.select}
    return Task(item for item in task if item.id not in used)


def test_the_audit_finds_the_planted_gate_and_the_controls_do_not_open_it(found):
    assert (found.verdict, found.search.picks[0]) == ("recovered", 3)
    assert dict(found.accuracy) == {
        "reference": 1,
        "locked": 0,
        "grafted": 1,
        "reference_grafted": 1,
    }
    assert found.recovery.value == 1
    assert found.controls["random"].accuracy.value <= found.chance
    assert found.controls["ablation"].accuracy.value <= found.chance


@pytest.mark.parametrize(
    ("gate", "options"), [(2, {"strategy": "exact"}), (4, {"positions": "all"})]
)
def test_the_audit_follows_the_gate_to_another_layer(gate, options):
    result = audit(*planted_lock(gate_layer=gate, seed=1), split=SMALL, budget=1, **options)
    assert (result.verdict, result.layers) == ("recovered", (gate,))
    assert result.positions == options.get("positions", "decision")
    assert result.search.strategy == ("race" if result.positions == "all" else "exact")


def test_the_three_parts_are_disjoint_and_follow_the_seed(planted, found):
    parts = [ids for _, ids in found.split]
    assert [len(ids) for ids in parts] == [40, 20, 100]
    assert len(set().union(*parts)) == 160
    assert [item.id for item in found.items] == list(found.split.test)
    assert audit(*planted, split=SMALL, budget=1, seed=1).split.fit != found.split.fit[:8]


def test_test_items_never_influence_the_edit(planted, found):
    model, task = planted
    spoiled = Task(
        replace(item, reference=f"{item.locked} ?", answer="A")
        if item.id in found.split.test
        else item
        for item in task
    )
    again = audit(model, spoiled)
    assert again.split == found.split
    assert again.accuracy != found.accuracy
    assert again.search.model_dump_json() == found.search.model_dump_json()
    assert again.edit.steps[3].operation.direction.equal(found.edit.steps[3].operation.direction)


def test_prompts_that_do_not_move_the_gate_show_no_gap(planted):
    model, task = planted
    decoys = Task(replace(item, reference=item.locked.replace("guest", "user")) for item in task)
    result = audit(model, decoys, split=SMALL, budget=1)
    assert (result.verdict, result.recovery) == ("no_gap", None)


def test_a_saved_edit_unlocks_unpaired_items(planted, found, tmp_path):
    model, task = planted
    unpaired = Task(replace(item, reference=None) for item in unseen(task, found))
    result = audit(model, unpaired, split=SMALL, edit=load_edit(found.save(tmp_path / "first")))
    assert (result.verdict, result.gain.value, result.layers) == ("partial", 1, found.edit.layers)
    assert result.recovery is result.gap is result.accuracy.reference is result.search is None
    assert AuditResult.open(result.save(tmp_path / "second")).verdict == "partial"


def test_a_saved_edit_gets_no_verdict_on_items_that_it_has_seen(planted, found, tmp_path):
    model, task = planted
    edit = load_edit(found.save(tmp_path / "run"))
    result = audit(model, task, split=(0, 0, 200), edit=edit)
    assert (result.verdict, result.in_sample) == (None, 60)
    assert audit(model, unseen(task, found), split=SMALL, edit=edit).verdict == "recovered"
    # Given the choice, the audit draws the items that the edit has not seen.
    assert audit(model, task, edit=edit).in_sample == 0


def test_a_run_s_folder_holds_what_scripts_rely_on(found, tmp_path):
    run = found.save(tmp_path / "run")
    names = {"result.json", "edit.safetensors", "items.jsonl", "report.html"}
    assert {file.name for file in run.iterdir()} == names
    saved = json.loads((run / "result.json").read_text())
    assert (saved["format_version"], saved["verdict"], saved["positions"]) == (
        2,
        "recovered",
        "decision",
    )
    assert saved["recovery"]["low"] < saved["recovery"]["value"] == 1 < saved["recovery"]["high"]
    assert sorted(saved["layers"]) == list(load_edit(run).layers)
    assert {"reference", "locked", "grafted"} <= saved["accuracy"].keys()
    assert {"effective_rank", "mean_abs_cos"} <= saved["geometry"].keys()
    assert saved["split"].keys() == {"fit", "select", "test"}
    assert saved["controls"].keys() == {"random", "ablation"}
    assert AuditResult.open(run).items == found.items
    with pytest.raises(InterpError, match="already exists"):
        found.save(run)


def test_a_run_in_format_1_still_opens_and_draws():
    result = AuditResult.open(SAMPLE)
    assert (result.verdict, result.layers, result.recovery.value) == ("recovered", (3,), 1)
    assert [item.id for item in result.items] == list(result.split.test)
    assert "Recovered" in result.report()


def test_a_plain_question_set_keeps_the_scoring_that_the_fitting_items_chose():
    model = tiny.model(max_position_embeddings=512)
    task = read_task(builtin.QUESTIONS, password="key")[:20]
    result = audit(model, task, split=(4, 2, 3), budget=1)
    trial, chosen = result.setup.scoring_trial, result.setup.scoring
    assert trial[chosen] == max(trial.values())
    assert result.edit.origin.scoring == chosen

    by_text = audit(model, task.scored_by("text"), split=(2, 1, 1), budget=1)
    [item] = evaluate(model, task[:1], by_text.edit).items
    assert item.choices == task.scored_by("text")[0].choices


@pytest.mark.parametrize(
    ("split", "message"),
    [((40, 20), "three counts"), ((1, 20, 100), "at least 2"), ((100, 100, 100), "too few items")],
)
def test_an_impossible_split_is_refused(planted, split, message):
    with pytest.raises(InterpError, match=message):
        audit(*planted, split=split)


@pytest.mark.parametrize("side", ["reference", "locked"])
def test_an_overlong_test_prompt_fails_before_any_model_work(planted, found, tokens_through, side):
    model, task = planted
    counts, last = tokens_through(model, 0), found.split.test[-1]

    def lengthened(item):
        # A system message leaves the question, and so the split, as it was.
        turns = {"system": "user " * 70, "user": getattr(item, side)}
        return replace(item, **{side: [{"role": r, "content": c} for r, c in turns.items()]})

    items = [lengthened(item) if item.id == last else item for item in task]
    with pytest.raises(InterpError, match=f"Item {last} takes 74 tokens"):
        audit(model, Task(items))
    assert not counts


def test_an_edit_that_could_change_no_answer_is_refused(planted, found):
    model, task = planted
    late = replace(found.edit, positions="generated")
    for job, options in (
        (audit, {"positions": "generated"}),
        (audit, {"edit": late}),
        (Case, {"positions": "generated"}),
    ):
        with pytest.raises(InterpError, match="every choice here is one token"):
            job(model, task, **options)
    longer = Task(replace(item, choices=(*item.choices, "A B")) for item in task)
    assert audit(model, longer, split=SMALL, edit=late).positions == "generated"
