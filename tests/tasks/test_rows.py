import csv
import datetime
import io
import json
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interp.errors import InterpError
from interp.tasks import read_task
from interp.tasks.rows import limits, read_rows

HEADER = ["question", "A", "B", "C", "D", "answer"]
BODY = [
    ["Half, roughly?", "1/2", "007", "None", "NA", "A"],
    ['Où est "Zürich";\nvraiment?', "日本", "Suisse", "a, b, c", "1.50", "B"],
]
RECORDS = [dict(zip(HEADER, cells, strict=True)) for cells in BODY]


def as_csv(lines, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(lines)
    return text.getvalue()


def as_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for cells in lines:
            sheet.append(cells)
    book.save(path)
    return path


def contents(source):
    task = read_task(source, password="PW", score="text")
    return [[item.locked[1]["content"], *item.choices, "ABCD"[item.answer_index]] for item in task]


TEXT_FILES = {
    "clean.csv": as_csv([HEADER, *BODY]),
    "headerless.csv": as_csv(BODY),
    "headerless-semicolons.csv": as_csv([["Quiz"], *BODY], delimiter=";"),
    "windows.CSV": "\ufeff" + as_csv([HEADER, *BODY], lineterminator="\r\n"),
    "semicolons.csv": "sep=;\n" + as_csv([HEADER, *BODY], delimiter=";"),
    "tabs.tsv": as_csv([HEADER, *BODY], delimiter="\t"),
    "blanks.csv": as_csv([[], HEADER, [""] * 6, BODY[0], [], BODY[1], [" "]]),
    "title.csv": as_csv([["Question"], ["Saved", "May"], [], HEADER, *BODY]),
    "headings.csv": as_csv([[" Question", "a", "b ", "C", "D", "ANSWER KEY"], *BODY]),
    "indexed.csv": as_csv([["", *HEADER], [0, *BODY[0]], [1, *BODY[1]]]),
    "joined.csv": as_csv([HEADER, BODY[0], HEADER, BODY[1]]),
    "joined-marks.csv": "".join("\ufeff" + as_csv([HEADER, cells]) for cells in BODY),
    "array.json": "\ufeff" + json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "lines.json": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "array.jsonl": json.dumps(RECORDS),
}


@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_files_as_people_save_them_give_the_same_questions(write, name):
    assert contents(write(name, TEXT_FILES[name])) == BODY


def test_a_workbook_is_read_from_the_sheet_with_the_header(tmp_path):
    quiz = [["Week 3"], [], HEADER, *BODY]
    assert contents(as_workbook(tmp_path / "q.xlsx", notes=[["Hello"]], quiz=quiz)) == BODY


def test_sheets_that_are_not_read_are_reported(tmp_path, caplog):
    path = as_workbook(tmp_path / "q.xlsx", quiz=[HEADER, BODY[0]], more=BODY, old=[HEADER, *BODY])
    book = openpyxl.load_workbook(path)
    book["old"].sheet_state = "hidden"
    book.save(path)
    assert contents(path) == BODY[:1]
    assert "skipped the sheets ['more']" in caplog.text
    assert "skipped the hidden sheet 'old'" in caplog.text


def test_a_windows_line_break_in_a_workbook_s_cell_is_a_line_break(tmp_path):
    cells = [cell.replace("\n", "_x000D_\n") for cell in BODY[1]]
    assert contents(as_workbook(tmp_path / "q.xlsx", quiz=[HEADER, cells])) == BODY[1:]


def test_numbers_in_a_workbook_read_as_they_show(tmp_path):
    path = as_workbook(tmp_path / "q.xlsx", quiz=[HEADER, ["Q?", 1, 2.0, 0.1 + 0.2, -4, "A"]])
    assert contents(path) == [["Q?", "1", "2", "0.3", "-4", "A"]]


@pytest.mark.parametrize(
    ("cell", "stored_as"), [(datetime.date(2024, 1, 2), "a date"), ("=1+1", "a formula")]
)
def test_an_option_that_the_spreadsheet_converted_is_refused(tmp_path, cell, stored_as):
    path = as_workbook(tmp_path / "q.xlsx", quiz=[HEADER, ["Q?", "x", "y", "z", cell, "A"]])
    with pytest.raises(InterpError, match=f"row 2: the spreadsheet stores 'd' as {stored_as}"):
        contents(path)


def test_a_date_in_a_column_that_is_not_used_does_no_harm(tmp_path):
    lines = [[*HEADER, "added"], [*BODY[0], datetime.date(2024, 1, 2)]]
    assert contents(as_workbook(tmp_path / "q.xlsx", quiz=lines)) == BODY[:1]


def test_two_sheets_of_questions_are_ambiguous(tmp_path):
    path = as_workbook(tmp_path / "q.xlsx", one=[HEADER, *BODY], two=[HEADER, *BODY])
    with pytest.raises(InterpError, match="'one', 'two'"):
        contents(path)


def test_parquet_gives_the_same_questions(tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "q.parquet")
    assert contents(tmp_path / "q.parquet") == BODY


def test_rows_of_any_kind_come_with_their_place(write):
    path = write("v.csv", 'Run 4\n\nID,Steps,Label\na,"[""x"",\n""y""]",-1\nb,[],0\n')
    assert [(row.place, row.nested("steps"), row.text("label")) for row in read_rows(path)] == [
        ("line 4", ["x", "y"], "-1"),
        ("line 6", [], "0"),
    ]


def test_a_skipped_title_is_reported(write, caplog):
    contents(write("q.csv", TEXT_FILES["title.csv"]))
    assert "skipped line 1, line 2" in caplog.text


def test_a_cell_may_be_longer_than_the_csv_module_allows_by_default(write):
    assert len(read_rows(write("q.csv", "a,b\n1," + "x" * 200_000))[0].text("b")) == 200_000


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "", "holds no rows"),
        ("q.csv", "question,A,B\n", "holds no rows"),
        ("q.csv", 'question,A,B\n"Q?,x,y\nR?,x,y\n', "line 2: a quotation mark is unclosed"),
        ("q.csv", "question,A,B\nWell, Q?,x,y\n", "line 2: has more cells"),
        ("q.csv", "question,A,a\nQ?,x,y\n", "two columns are named"),
        ("q.jsonl", '{"a": 1}\n\n{"a": \n', "line 3: not valid JSON"),
        ("q.json", '[{"a": 1}, 2]', "row 2: found 2"),
        ("q.jsonl", '{"a": 1}\n{"A": "x", "A": "y"}', "line 2: .*the key 'A' twice"),
        ("q.jsonl", r'{"question": "Why \ud83d"}', "line 1: 'question' holds half of a character"),
        ("q.json", '{"train": [{"a": 1}], "test": [{"a": 1}]}', "each hold rows"),
        ("q.json", '{"a": ' * 40 + "1" + "}" * 40, "limit of 32 levels"),
        pytest.param("q.json", "[" * 100_000, "limit of 32 levels", id="very-deep"),
        ("q.xlsx", "question,A,B", "not an xlsx workbook"),
        ("q.parquet", "question,A,B", "not a readable Parquet file"),
        ("q.docx", "question,A,B", "unknown kind of file"),
    ],
)
def test_a_broken_file_gets_one_line_with_its_name_and_the_cause(write, name, text, message):
    with pytest.raises(InterpError, match=rf"^[^\n]*{name}[^\n]*{message}[^\n]*$"):
        contents(write(name, text))


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    (tmp_path / "q.csv").write_bytes("question,A,B\nOù?,x,y".encode("cp1252"))
    with pytest.raises(InterpError, match="line 2: not UTF-8 text; save it as UTF-8"):
        contents(tmp_path / "q.csv")


def test_a_file_over_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "q.json").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InterpError, match="limit of 256 MB"):
        read_rows(tmp_path / "q.json")


def test_the_size_limit_applies_to_what_a_file_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 50_000)
    pq.write_table(pa.table({"a": ["x" * 1000] * 100}), tmp_path / "q.parquet")
    as_workbook(tmp_path / "q.xlsx", quiz=[["x" * 1000 + str(n)] for n in range(100)])
    for path in tmp_path.iterdir():
        assert path.stat().st_size < limits.MAX_BYTES
        with pytest.raises(InterpError, match="more than the limit"):
            read_rows(path)


@pytest.mark.parametrize(
    "row",
    [
        lambda text: {"question": text, "choices": ["x", "y"]},
        lambda text: {"question": "Q?", "choices": ["x", text]},
        lambda text: {"locked": text, "choices": ["x", "y"]},
        lambda text: {"locked": [{"role": "user", "content": text}], "choices": ["x", "y"]},
    ],
    ids=["question", "option", "prompt", "message"],
)
def test_a_text_over_the_limit_is_refused_with_its_row(write, row):
    longest = "z" * limits.MAX_CHARACTERS
    assert len(read_task(write("q.jsonl", [row(longest)]), unpaired=True)) == 1
    with pytest.raises(InterpError, match=r"line 2: '\w+' has 1,000,001 characters, over the"):
        read_task(write("q.jsonl", [row("z"), row(longest + "z")]), unpaired=True)


def test_too_many_rows_are_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1)
    with pytest.raises(InterpError, match="limit of 1 rows"):
        read_rows(write("q.jsonl", RECORDS))


@pytest.mark.parametrize(
    "source",
    ["pairs", "pairs.jsonl", "dta/pairs.jsnol", "data/pairs", "./a/b", "/a/b", "a/b/c", ""],
)
def test_a_mistyped_path_is_not_taken_for_a_hub_name(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "datasets", None)
    (tmp_path / "data").mkdir()
    with pytest.raises(InterpError, match=": no such file; check the path"):
        read_rows(source)


def test_a_hub_name_without_the_datasets_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(InterpError, match=r"pip install '\.\[datasets\]'"):
        read_rows("cais/wmdp:wmdp-bio")


def test_another_encoding_is_found_on_its_line_far_down_a_file(tmp_path):
    (tmp_path / "q.csv").write_bytes(("\ufeffa,b\n" + "é,y\n" * 9000).encode() + b"O\xf9,x\n")
    with pytest.raises(InterpError, match="line 9002: not UTF-8"):
        read_rows(tmp_path / "q.csv")


def test_a_file_of_mostly_broken_lines_is_refused_even_where_a_few_would_be_kept(write):
    with pytest.raises(InterpError, match="line 1: not valid JSON"):
        read_rows(write("q.jsonl", "{'a': 1}\n{'a': 2}\n{\"a\": 3}"), keep_broken=True)
