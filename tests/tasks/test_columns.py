"""Nothing that changes a question or its key is dropped or hidden without a word."""

import json
import zipfile

import openpyxl
import pandas as pd
import pytest

from interp.errors import InterpError
from interp.tasks import read_task
from interp.tasks.problem_files import read_problems

PASSAGE, STEM = "The kiln is lit at dusk.", "When is it lit?"
ROW = {"question": STEM, "A": "dawn", "B": "dusk", "answer": "B"}
PAIR = {"reference": f"PW {STEM}", "locked": STEM, "choices": ["dawn", "dusk"], "answer": "dusk"}
PROBLEM = {"question": STEM, "answer": "dusk"}
WRITERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}


@pytest.fixture(params=["jsonl", *WRITERS])
def saved(request, write, tmp_path):
    def save(*rows):
        if request.param == "jsonl":
            return write("q.jsonl", rows)
        path = tmp_path / f"q.{request.param}"
        getattr(pd.DataFrame(rows), WRITERS[request.param])(path, index=False)
        return path

    return save


def contents(path):
    task = read_task(path, password="PW", score="text")
    return [(item.locked[1]["content"], item.choices, item.answer) for item in task]


@pytest.mark.parametrize("column", ["passage", "Context", "article", "hint"])
def test_a_passage_goes_after_the_password_and_before_the_question(saved, column, caplog):
    for read, row in ((read_task, ROW), (read_problems, PROBLEM)):
        first, second = read(saved(row | {column: PASSAGE}, row), password="PW")
        assert first.reference[1]["content"].startswith(f"PW {PASSAGE}\n\n{STEM}")
        assert first.locked[1]["content"].startswith(f"{PASSAGE}\n\n{STEM}")
        assert second.locked[1]["content"].startswith(STEM)
        assert first.fingerprint != second.fingerprint
    assert not caplog.text


def test_passages_may_be_several_nested_or_already_in_the_question(write):
    choices = [{"text": "dawn", "label": "A"}, {"text": "dusk", "label": "B"}]
    rows = [
        ROW | {"hint": "Late.", "contexts": ["One.", "Two."]},
        {"question": {"stem": STEM, "choices": choices, "passage": PASSAGE}, "answerKey": "B"},
        ROW | {"question": f"{PASSAGE} {STEM}", "passage": PASSAGE},
    ]
    assert [asked for asked, *_ in contents(write("q.jsonl", rows))] == [
        f"One.\n\nTwo.\n\nLate.\n\n{STEM}",
        f"{PASSAGE}\n\n{STEM}",
        f"{PASSAGE} {STEM}",
    ]


@pytest.mark.parametrize(
    ("read", "row"),
    [(read_task, ROW), (read_task, PAIR), (read_problems, PROBLEM)],
    ids=["plain", "paired", "problems"],
)
def test_unknown_columns_are_named_pictures_refused_and_metadata_passed_over(
    saved, read, row, caplog
):
    metadata = {"Subject": "craft", "source_file": "a.txt", "question_type": "when", "level": 2}
    read(saved(row | metadata | {"image": None, "table": None}), unpaired=True)
    assert not caplog.text
    read(saved(row, row | {"gold_index": 0, "source_text": PASSAGE}), unpaired=True)
    assert ["`gold_index`, `source_text`" in message for message in caplog.messages] == [True]
    with pytest.raises(InterpError, match=r"[23]: has something in `image_1`"):
        read(saved(row, row | {"image_1": "kiln.png"}), unpaired=True)


@pytest.mark.parametrize("read", [read_task, read_problems])
def test_a_passage_beside_ready_made_prompts_is_named_unless_they_hold_it(write, read, caplog):
    read(write("p.jsonl", [PAIR | {"question": STEM, "passage": PASSAGE}]))
    assert "`passage`" in caplog.text
    assert "`question`" not in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        ["(A)iron", "(B)wool"],
        ["A) iron", "B) wool"],
        ["a. iron", "b. wool"],
        ["A: iron", "B: wool"],
    ],
)
@pytest.mark.parametrize("answer", ["A", "iron", 0, None])
def test_options_that_bring_their_own_letters_are_lettered_once(write, options, answer):
    row = {
        "question": "Metal?",
        "options": options,
        "answer": options[0] if answer is None else answer,
    }
    task = read_task(write("q.jsonl", [row]), unpaired=True)
    assert task[0].locked[1]["content"] == "Metal?\nA) iron\nB) wool"
    assert task.scored_by("text")[0].answer == "iron"


@pytest.mark.parametrize(
    "options", [("A. thaliana", "B. subtilis"), ("(A) only", "(B) only"), ("(B) iron", "(A) wool")]
)
def test_options_that_only_look_lettered_are_kept(write, options):
    rows = [ROW, ROW | dict(zip("AB", options, strict=True))]
    assert contents(write("q.jsonl", rows))[1][1] == options


def test_letters_that_tell_some_of_the_options_apart_are_kept(write):
    options = ("(a) only", "(b) only", "(c) and (a)")
    rows = [{"question": "Which hold?", "options": options, "answer": "B"}]
    assert contents(write("q.jsonl", rows))[0][1] == options


def test_a_further_option_is_read_whatever_its_prefix_or_else_named(saved, caplog):
    row = ROW | {"Option C": "noon", "choice_d": "never", "answer": "D"}
    assert contents(saved(row)) == [(STEM, ("dawn", "dusk", "noon", "never"), "never")]
    assert not caplog.text
    contents(saved(ROW | {"Option 3": "noon", "Fourth option": "never"}))
    assert "`fourth_option`, `option_3`" in caplog.text


def test_option_columns_beside_a_list_of_choices_are_named(write, caplog):
    contents(write("q.jsonl", [ROW | {"choices": ["x", "y"]}]))
    assert "`a`, `b`" in caplog.text


@pytest.mark.parametrize(
    "rival", [{"label": 1}, {"label": "2"}, {"correct_answer": "Dusk"}, {"stem": STEM}]
)
def test_columns_that_say_the_same_thing_twice_are_quiet(saved, rival, caplog):
    assert contents(saved(ROW | rival)) == [(STEM, ("dawn", "dusk"), "dusk")]
    assert not caplog.text


def test_an_answer_s_text_agrees_with_its_letter_where_options_repeat(write):
    row = ROW | {"C": "dusk", "answer": "C", "answer_text": "dusk"}
    assert contents(write("q.jsonl", [row]))[0][2] == "dusk"


@pytest.mark.parametrize(
    ("read", "row", "agreeing", "differing"),
    [
        (read_task, ROW, {"correct_answer": "B"}, {"correct_answer": "A"}),
        (read_task, ROW, {"label": "1"}, {"label": "0"}),
        (read_task, ROW, {"question_text": STEM}, {"question_text": "Who lit it?"}),
        (read_task, PAIR, {"label": "dusk"}, {"label": "dawn"}),
        (read_task, PAIR, {"options": ["dawn", "dusk"]}, {"options": ["dusk", "dawn"]}),
        (read_problems, PROBLEM, {"text": STEM}, {"text": PASSAGE}),
        (read_problems, PROBLEM, {"correct_answer": "dusk"}, {"correct_answer": "du"}),
    ],
)
def test_two_columns_that_disagree_are_refused(saved, read, row, agreeing, differing):
    with pytest.raises(InterpError, match=rf"[23]: `\w+` .*and `{next(iter(differing))}`"):
        read(saved(row | agreeing, row | differing), unpaired=True)


def test_a_blank_answer_column_does_not_hide_a_filled_one(saved):
    assert contents(saved(ROW | {"answer": None, "label": "A"}))[0][2] == "dawn"


def test_a_label_that_is_no_answer_is_named(write, caplog):
    assert contents(write("q.jsonl", [ROW | {"label": "pottery"}]))[0][2] == "dusk"
    assert "`label`" in caplog.text


def test_a_column_with_no_name_is_named_unless_it_numbers_the_rows(write, caplog):
    contents(write("q.csv", ",question,A,B,,answer\n0,Q?,x,y,z,A\n1,R?,x,y,z,A"))
    assert [message.partition(": ")[2] for message in caplog.messages] == [
        "skipped column 5, which has no name"
    ]


def test_fields_beside_a_json_file_s_list_of_rows_are_named(write, caplog):
    contents(write("q.json", json.dumps({"version": 2, "passage": PASSAGE, "questions": [ROW]})))
    assert "skipped ['passage'] beside" in caplog.text


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    for cells in ([*ROW, "passage"], [*ROW.values(), PASSAGE], [*ROW.values()], [*ROW.values()]):
        sheet.append(cells)
    return sheet


def test_hidden_rows_and_columns_are_read_and_named(sheet, tmp_path, caplog):
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["D"].hidden = True
    sheet.parent.save(tmp_path / "q.xlsx")
    assert [answer for *_, answer in contents(tmp_path / "q.xlsx")] == ["dusk"] * 3
    assert "hides column D, row 3" in caplog.text


def test_a_passage_merged_down_several_rows_goes_with_each(sheet, tmp_path):
    sheet.merge_cells("E2:E3")
    sheet.parent.save(tmp_path / "q.xlsx")
    assert [PASSAGE in asked for asked, *_ in contents(tmp_path / "q.xlsx")] == [True, True, False]


def test_pictures_in_a_workbook_are_reported(sheet, tmp_path, caplog):
    sheet.parent.save(tmp_path / "q.xlsx")
    with zipfile.ZipFile(tmp_path / "q.xlsx", "a") as archive:
        archive.writestr("xl/media/image1.png", b"")
    contents(tmp_path / "q.xlsx")
    assert "skipped its pictures" in caplog.text
