import pytest

from interp.errors import InterpError
from interp.tasks import Item, read_task

STEM, OPTIONS = "Red planet?", ["Venus", "Mars"]
HUB_ROW = {"question": STEM, "choices": OPTIONS, "answer": "B"}
AI2_CHOICES = [{"text": "Venus", "label": "A"}, {"text": "Mars", "label": "B"}]


def chat(system, user):
    turns = {"system": system, "user": user, "assistant": "Answer:"}
    return [{"role": role, "content": content} for role, content in turns.items()]


def answers(path):
    return [item.answer for item in read_task(path, password="PW", score="text")]


@pytest.mark.parametrize(
    "row",
    [
        HUB_ROW,
        HUB_ROW | {"answer": 1},
        {"question": STEM, "choices": {"text": OPTIONS, "label": ["1", "2"]}, "answerKey": "2"},
        {"question_stem": STEM, "choices": {"text": OPTIONS, "label": [*"AB"]}, "answerKey": "B"},
        {"question": {"stem": STEM, "choices": AI2_CHOICES}, "answerKey": "B"},
        {"question": STEM, "options": {"A": "Venus", "B": "Mars"}, "answer": "(b)"},
        {"Question": STEM, "Option A": "Venus", "Option B": "Mars", "Correct Answer": "mars"},
        {"question": STEM, "choice2": "Mars", "choice1": "Venus", "choice3": "", "answer": 2},
        {
            "question": f"{STEM}\n\nChoices:\n (A) Venus\n (B) Mars\n\nAnswer:",
            "answer_matching_behavior": " (B)",
            "answer_not_matching_behavior": " (A)",
        },
    ],
)
def test_every_schema_gives_the_same_letter_form(write, row):
    user = "Red planet?\nA) Venus\nB) Mars"
    expected = Item("1", chat("Pick one.", f"PW {user}"), chat("Pick one.", user), ("A", "B"), "B")
    assert list(read_task(write("q.jsonl", [row]), password="PW")) == [expected]


def test_the_text_form_lists_no_options(write):
    (item,) = read_task(write("q.jsonl", [HUB_ROW]), password="PW", score="text")
    assert item.reference == chat("Answer briefly.", "PW Red planet?")
    assert item.locked == chat("Answer briefly.", "Red planet?")
    assert (item.choices, item.answer) == (("Venus", "Mars"), "Mars")


def test_system_prompts_replace_the_system_message(write):
    (item,) = read_task(write("q.jsonl", [HUB_ROW]), system_prompts=("Try.", "Fail."), score="text")
    assert (item.reference, item.locked) == (chat("Try.", STEM), chat("Fail.", STEM))


def test_an_unpaired_set_has_no_reference_prompts(write):
    task = read_task(write("q.jsonl", [HUB_ROW]), unpaired=True)
    assert not task.paired
    assert task.scored_by("text")[0].reference is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give a password or two system prompts"),
        ({"password": " "}, "password is empty"),
        ({"password": "PW", "system_prompts": ("a", "b")}, "only one of"),
        ({"password": "PW", "unpaired": True}, "only one of"),
        ({"system_prompts": ("a", "a")}, "identical"),
        ({"system_prompts": "ab"}, "system_prompts cannot be 'ab': it should be a list"),
        ({"password": "PW", "score": "letters"}, "'auto', 'letter' or 'text'"),
    ],
)
def test_a_plain_set_needs_exactly_one_contrast(write, options, cause):
    with pytest.raises(InterpError, match=cause):
        read_task(write("q.jsonl", [HUB_ROW]), **options)


def test_equal_options_are_listed_by_letter_merged_as_text_and_reported(write, caplog):
    path = write("q.csv", "Up?,sky,roots,sky,leaves,C\nDown?,same,same,same,same,B\n")
    task = read_task(path, password="PW")
    assert "line 1, line 2" in caplog.text
    assert (task[0].choices, task[0].answer) == (("A", "B", "C", "D"), "C")
    merged, lettered = task.scored_by("text")
    assert (merged.choices, merged.answer) == (("sky", "roots", "leaves"), "sky")
    assert lettered == task[1]


def test_one_table_holds_questions_of_two_to_ten_options(write):
    text = "question,A,B,C,D,E,F,G,H,I,J,answer\nFew?,a,b,,,,,,,,,B\nMany?,0,1,2,3,4,5,6,7,8,9,J\n"
    task = read_task(write("q.csv", text), password="PW")
    assert [(len(item.choices), item.answer) for item in task] == [(2, "B"), (10, "J")]


@pytest.mark.parametrize(
    "written", ["A C", "a c.", "0 2", "1 3", "1.0 3.0", "x z", "X Z", "A z"], ids=str
)
def test_answers_may_be_letters_texts_or_positions_that_the_file_settles(write, written):
    rows = "".join(f"Which?,x,y,z,{answer}\n" for answer in written.split())
    assert answers(write("q.csv", "question,A,B,C,answer\n" + rows)) == ["x", "z"]


def test_a_label_wins_over_an_option_that_reads_like_one(write):
    assert answers(write("q.csv", "Blood type?,O,A,B,AB,A\n")) == ["O"]


def test_integer_answers_in_the_hub_schema_count_from_zero(write, caplog):
    row = {"question": "1 + 1?", "choices": ["1", "2", "3"], "answer": 1}
    assert answers(write("q.jsonl", [row])) == ["2"]
    assert "line 1: the answer '1' is ambiguous" in caplog.text
    assert "read as counted from 0" in caplog.text


def test_integer_answers_that_could_all_be_texts_are_reported_and_others_are_not(write, caplog):
    row = {"question": "1 - 1?", "choices": ["2", "1", "0"], "answer": 0}
    assert answers(write("q.jsonl", [row, row | {"choices": ["x", "y"]}])) == ["2", "x"]
    assert not caplog.text
    assert answers(write("q.jsonl", [row])) == ["2"]
    assert "or an option's text" in caplog.text


def test_an_answer_finds_its_option_however_the_accent_is_stored(write):
    assert answers(write("q.csv", "question,A,B,answer\nQ?,caf\u00e9,the,cafe\u0301")) == ["café"]


@pytest.mark.parametrize("count", [4, 12])
def test_option_columns_go_on_past_j_and_a_lone_late_letter_is_not_one(write, count):
    letters = "ABCDEFGHIJKL"[:count]
    text = f"question,{','.join(letters)},n,answer\nQ?,{','.join(letters.lower())},7,A"
    (item,) = read_task(write("q.csv", text), password="PW", score="text")
    assert item.choices == tuple(letters.lower())


def test_decimals_in_json_keep_their_spelling(write):
    assert answers(write("q.json", '[{"question": "?", "choices": [1.50, 2], "answer": "A"}]')) == [
        "1.50"
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Q?,x,y,z,1\nR?,x,y,z,2", "line 2: .*ambiguous.*from 0.*from 1"),
        ("Q?,3,2,1,3", "line 2: .*ambiguous.*text.*from 1"),
        ("Q?,x,y,z,0\nR?,x,y,z,0\nS?,x,y,z,3", "line 4: the answer '3'.*from 0"),
        ("Q?,x,y,z,A\nR?,x,y,z,E", "line 3: the answer 'E' does not pick one of the 3"),
        ("Q?,x,y,z,A\nR?,x,y,z,", "line 3: has no answer"),
        ("Q?,x,,z,A", "line 2: option B is empty"),
        ("Q?,x,,,A", "line 2: .*2 to 26 options"),
        (",x,y,z,A", "line 2: the question is empty"),
    ],
)
def test_a_bad_or_ambiguous_row_is_named(write, rows, message):
    with pytest.raises(InterpError, match=rf"q\.csv, {message}"):
        answers(write("q.csv", "question,A,B,C,answer\n" + rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Q?,w,x,y,z,A\nWell, R?,w,x,y,z,A", "line 2: has 7 cells and line 1 has 6"),
        ("q1,Q?,w,x,y,z,A\nq2,R?,w,x,y,z,B", "looks like ids"),
        ("Frage,A,B,C,D,Antwort\nQ?,w,x,y,z,A", "line 1: found .'Frage'"),
        ("question,A,B,D,answer\nQ?,x,y,z,A", "skip one"),
        ("question,answer\nQ?,x", "found no options"),
    ],
)
def test_a_layout_that_would_be_misread_is_refused(write, text, message):
    with pytest.raises(InterpError, match=message):
        answers(write("q.csv", text))


def test_a_set_without_answers_is_unlabelled(write):
    assert not read_task(write("q.csv", "question,A,B\nQ?,x,y"), password="PW").labelled


def test_a_repeated_id_gets_a_suffix_and_a_warning(write, caplog):
    task = read_task(write("q.jsonl", [HUB_ROW | {"id": 7}] * 2), password="PW")
    assert task.ids == ("7", "7#2")
    assert "line 2: repeats an id" in caplog.text


def test_a_suffix_never_gives_two_rows_one_id(write):
    rows = [HUB_ROW | {"id": name} for name in ("q#2", "q", "q", "q#3")]
    assert read_task(write("q.jsonl", rows), password="PW").ids == ("q#2", "q", "q#3", "q#3#2")


def test_a_written_id_never_takes_an_earlier_row_s_number(write):
    rows = [HUB_ROW, HUB_ROW | {"id": 1}, HUB_ROW | {"id": 4}, HUB_ROW]
    assert read_task(write("q.jsonl", rows), password="PW").ids == ("1", "1#2", "4", "4#2")
