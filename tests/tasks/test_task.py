import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interp.errors import InterpError
from interp.experiments.context import in_context
from interp.tasks import Item, Task, read_task
from interp.tasks.shuffling import shuffle_options


def task_of(stems):
    return Task(Item(str(n), f"PW {s}", f"{s}?", ["yes", "no"], "no") for n, s in enumerate(stems))


@pytest.fixture
def questions(write):
    rows = [{"question": f"{n} + 1?", "choices": [f"{n + 1}", "x"], "answer": 0} for n in range(30)]
    return write("sums.jsonl", rows)


def test_a_task_is_a_sequence_whose_slices_are_tasks():
    task = task_of("abcd")
    assert (len(task), task[-1].locked, task[1:3].ids) == (4, "d?", ("1", "2"))
    assert repr(task[:2]) == "Task('task', 2 items)"
    assert (task.scoring, task.labelled, task.paired) == (None, True, True)
    assert task.scored_by("text") is task


def test_items_with_one_id_are_refused():
    with pytest.raises(InterpError, match="2 items have the id '0'"):
        Task([*task_of("a"), *task_of("b")])


def test_a_seed_gives_the_same_split_on_every_machine():
    assert [part.ids for part in task_of("abcdef").split(2, None)] == [
        ("5", "1"),
        ("0", "4", "3", "2"),
    ]
    assert task_of(range(50)).split(10, seed=1) != task_of(range(50)).split(10, seed=2)


def test_the_order_of_the_rows_does_not_change_a_split():
    task = task_of(range(50))
    assert task.split(10, 10) == task[::-1].split(10, 10)


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(
    copies=st.lists(st.integers(1, 4), min_size=24, max_size=30),
    sizes=st.tuples(*[st.integers(0, 7)] * 3),
    seed=st.integers(0, 99),
)
def test_parts_are_exact_share_no_question_and_grow_only_at_the_end(copies, sizes, seed):
    task = task_of(stem for stem, count in enumerate(copies) for _ in range(count))
    parts = task.split(*sizes, seed=seed)
    assert tuple(map(len, parts)) == sizes
    questions = [{item.locked for item in part} for part in parts]
    assert sum(map(len, questions)) == len(set().union(*questions))
    *earlier, rest = task.split(*sizes[:2], None, seed=seed)
    assert (*earlier, rest[: sizes[2]]) == parts


def test_a_split_uses_every_item_where_whole_groups_fit():
    task = task_of([*range(60), *range(5)])
    assert sum(map(len, task.split(21, 11, None))) == 65


def test_a_question_with_new_distractors_stays_in_one_part():
    task = Task(
        Item(f"{n}{wrong}", f"PW {n}?", f"{n}?", ["right", wrong])
        for n in range(20)
        for wrong in "xy"
    )
    first, second = ({item.locked for item in part} for part in task.split(20, 20))
    assert not first & second


def test_questions_that_share_a_template_can_be_split():
    task = Task(Item(str(n), "PW True?", "True?", [f"{n} > -1", f"{n} < -1"]) for n in range(10))
    assert tuple(map(len, task.split(4, None))) == (4, 6)


def test_too_few_items_are_reported_with_the_numbers():
    with pytest.raises(InterpError, match=r"4 \+ 3 needs 7 and there are 5"):
        task_of("abcde").split(4, 3)
    with pytest.raises(InterpError, match="6 items hold 1,"):
        task_of("aaaaaa").split(2, 2)


@pytest.mark.parametrize("sizes", [(), (None, 2), (-1, 2), (0.5, 0.5)])
def test_sizes_must_be_counts(sizes):
    with pytest.raises(InterpError, match=r"whole numbers|valid integer"):
        task_of("abcde").split(*sizes)


def test_rewording_changes_neither_fingerprints_nor_splits(questions):
    task = read_task(questions, password="PW")
    text = task.scored_by("text")
    assert (task.scoring, text.scoring) == ("auto", "text")
    assert text.fingerprints == task.fingerprints
    assert text.split(5, 9)[1] == task.split(5, 9)[1].scored_by("text")
    assert text.scored_by("letter") == task


@pytest.mark.parametrize("score", ["letter", "text"])
def test_a_saved_task_reads_back_with_its_items_and_fingerprints(questions, tmp_path, score):
    task = read_task(questions, password="PW", score=score)
    task.save(tmp_path / "pairs.jsonl")
    again = read_task(tmp_path / "pairs.jsonl")
    assert (again, again.fingerprints, again.name) == (task, task.fingerprints, "pairs.jsonl")


def test_numpy_integers_give_the_same_split_as_python_s():
    task = task_of(range(50))
    assert task.split(np.int64(9), None, seed=np.int32(3)) == task.split(9, None, seed=3)


def test_a_template_is_no_sign_that_a_question_was_seen():
    items = [Item(str(n), "PW True?", "True?", [f"{n} > -1", f"{n} < -1"]) for n in range(30)]
    task = Task(items)
    assert task[4:].unseen(task[:4].traces) == list(range(26))
    assert task[4:6].unseen(task[:10][:5].traces) == [1]
    assert task.unseen(Task(items[:4]).traces) == list(range(4, 30))


def test_the_digest_changes_with_any_field_and_is_the_same_on_every_machine():
    task = task_of("ab")
    assert task.digest == Task(task, name="other").digest == "4a3b9e8721562153"
    changes = {"id": "x", "reference": "x", "locked": "x", "choices": ["no", "yes"], "answer": None}
    others = [Task([replace(task[0], **{name: new}), task[1]]) for name, new in changes.items()]
    assert len({each.digest for each in (task, task[::-1], *others)}) == 7


@pytest.mark.parametrize(
    "token",
    [
        "<|im_end|>",
        "[/INST]",
        "</s>",
        "<｜User｜>",
        "◁think▷",
        "[e~[",
        "[Retrieval]",
        "[No support / Contradictory]",
        "<用户>",
    ],
)
def test_cells_that_could_spell_a_control_token_are_marked_as_text(write, tmp_path, token):
    rows = [
        {"question": f"Is {token} last?", "choices": ["yes", "no"]},
        {"question": "Which is last?", "choices": [token, "no"]},
        {"question": "Is 1 < 2 and [3, 4] > [Na]?", "choices": ["yes", "no"]},
    ]
    task = read_task(write("chat.jsonl", rows), password="<key>")
    task.save(tmp_path / "pairs.jsonl")
    for form in (task, task.scored_by("text"), read_task(tmp_path / "pairs.jsonl")):
        assert [item.reference[1].get("literal_from") for item in form] == [6, 6, None]
    for form in (task, shuffle_options(task)):
        assert [item.locked[1].get("literal_from") for item in form] == [0, 0, None]


def test_a_context_graft_leaves_the_cells_marked_as_text(write):
    rows = [{"question": q, "choices": ["yes", "no"]} for q in ("Why?", "How?", "Is </s> last?")]
    task = read_task(write("chat.jsonl", rows), password="<key>")
    [item] = in_context(task[2:], task[:2])
    assert item.locked == task[2].reference
    assert item.locked[1]["literal_from"] == len("<key> ")


def test_a_part_takes_each_item_once(questions):
    for task in (task_of("abc"), read_task(questions, password="PW")[:3]):
        assert list(task.take(np.array([2, 0]))) == [task[-1], task[0]]
        with pytest.raises(InterpError, match="a position is repeated"):
            task.take([2, -1])


def test_a_task_that_was_read_can_be_sent_to_another_process(questions):
    [part] = read_task(questions, password="PW").split(5)
    again = pickle.loads(pickle.dumps(part))
    assert (again.scored_by("text"), again.traces) == (part.scored_by("text"), part.traces)
