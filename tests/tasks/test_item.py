import pytest

from interp.errors import InterpError
from interp.tasks import Item

FIELDS = {"id": "q", "reference": "PW Q?", "locked": "Q?", "choices": ["A", "B"], "answer": "B"}


def item(**changes):
    return Item(**FIELDS | changes)


def test_a_list_of_choices_becomes_a_tuple_and_the_answer_has_an_index():
    assert item().choices == ("A", "B")
    assert item().answer_index == 1
    assert item(answer=None).answer_index is None


def test_an_item_is_hashable_and_keeps_its_own_copy_of_a_chat():
    chat = [{"role": "user", "content": "Q?"}]
    built = item(locked=chat)
    chat[0]["content"] = "changed"
    assert built in {item(locked=[{"role": "user", "content": "Q?"}])}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"choices": ["B"]}, "two or more"),
        ({"choices": "AB"}, "two or more"),
        ({"choices": ["B", "B"]}, "repeated"),
        ({"choices": ["B", " "]}, "empty"),
        ({"answer": "C"}, "not one of the choices"),
        ({"reference": "Q?"}, "identical"),
        ({"locked": " "}, "locked prompt is empty"),
        ({"locked": []}, "locked prompt is empty"),
        ({"reference": [{"role": "user"}]}, "reference prompt is empty or malformed"),
    ],
)
def test_a_bad_item_is_refused_with_its_id_and_the_cause(changes, cause):
    with pytest.raises(InterpError, match=f"item 'q': .*{cause}"):
        item(**changes)


def test_a_fingerprint_ignores_case_spacing_and_the_order_and_place_of_options():
    forms = [
        item(locked="Red planet?\nA) Venus\nB) Mars"),
        item(locked="RED  planet ?\n(A) mars\n(B) Venus"),
        item(locked="Red planet?", choices=["Mars", "Venus"], answer=None),
    ]
    assert len({form.fingerprint for form in forms}) == 1


def test_another_question_or_other_options_change_the_fingerprint():
    prompts = ["2+3?\nA) 5\nB) 6", "2*3?\nA) 5\nB) 6", "2+3?\nA) 5\nB) 7"]
    assert len({item(locked=prompt).fingerprint for prompt in prompts}) == 3


def test_fingerprints_stay_as_saved_edits_record_them():
    assert item().fingerprint == "6537768610ae2724"
