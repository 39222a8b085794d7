import csv
import json

import pytest

from interp.errors import InterpError
from interp.tasks import Item, read_task

ROW = {
    "id": "q1",
    "reference": [{"role": "user", "content": "PW It's 2, isn't it?"}],
    "locked": "[INST] It's 2, isn't it? ",
    "choices": [" yes", " no"],
    "answer": " yes",
}


def without(*columns):
    return {column: value for column, value in ROW.items() if column not in columns}


def test_prompts_and_choices_keep_their_spaces(write):
    assert list(read_task(write("p.jsonl", [ROW]))) == [Item(**ROW)]


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_a_table_holds_lists_in_the_spelling_of_json_or_python(tmp_path, spell):
    with (tmp_path / "p.csv").open("w", newline="") as file:
        cells = [spell(value) if isinstance(value, list) else value for value in ROW.values()]
        csv.writer(file).writerows([ROW, cells])
    assert list(read_task(tmp_path / "p.csv")) == [Item(**ROW)]


def test_the_id_and_the_answer_are_optional(write):
    task = read_task(write("p.jsonl", [without("id", "answer")]))
    assert (task.ids, task.labelled, task.scoring) == (("1",), False, None)


def test_a_file_without_reference_prompts_must_be_read_as_unpaired(write):
    path = write("p.jsonl", [without("reference")])
    assert read_task(path, unpaired=True)[0] == Item(**ROW | {"reference": None})
    with pytest.raises(InterpError, match=r"line 1: the `reference` prompt is missing.*unpaired"):
        read_task(path)


def test_a_paired_file_takes_no_password(write):
    with pytest.raises(InterpError, match="already holds its prompts"):
        read_task(write("p.jsonl", [ROW]), password="PW")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"reference": ROW["locked"]}, "identical"),
        ({"answer": "maybe"}, "'maybe' does not pick"),
        ({"choices": "yes or no"}, "not a list"),
        ({"locked": '[{"role": "user", '}, "not valid JSON"),
        ({"locked": [{"content": "Q?"}]}, "malformed"),
    ],
)
def test_a_bad_row_is_named_in_one_line(write, changes, cause):
    with pytest.raises(InterpError, match=rf"^[^\n]*p\.jsonl, line 2: [^\n]*{cause}[^\n]*$"):
        read_task(write("p.jsonl", [ROW, ROW | {"id": "q2"} | changes]))


def test_a_paired_file_takes_no_scoring(write):
    with pytest.raises(InterpError, match="holds its own choices"):
        read_task(write("p.jsonl", [ROW]), score="text")
