import pytest

from interp.verifier import Cues
from interp.verifier.critiques import label_paragraphs, read_verdict


@pytest.mark.parametrize(
    ("critique", "verdict"),
    [
        (r"All good. \boxed{-1}", -1),
        (r"The total is \boxed{42}, so the error is in \boxed{2}.", 2),
        (r"$\boxed{ 0 }$", 0),
        (r"\boxed{\text{paragraph 3}}", 3),
        (r"\boxed{<paragraph\_1>}", 1),
        (r"\boxed{−1}", -1),
        (r"\boxed{1} but in the end \boxed{\frac{1}{2}}", None),
        (r"\boxed{1} but in the end \boxed{2", None),
        (r"\boxed{1.5}", None),
        (r"\boxed{-2}", None),
        (r"\boxed{1, 2}", None),
        (r"\boxed{1 2}", None),
        (r"\boxed{}", None),
        ("It is paragraph 2.", None),
        (r"\boxed{–1}", -1),
        ("Final Verdict:\n2", 2),
        ("Verdict: -1 (no errors)", -1),
        ("The total is \\boxed{42}.\nVerdict: 1", 1),
        ("Verdict: \\boxed{3}", 3),
        ("Verdict: 1\nOn reflection:\n**Verdict:** -1", -1),
        (r"<think>Perhaps \boxed{1}.</think>It is \boxed{2}.", 2),
        (r"<think>Perhaps \boxed{1}.</think>I cannot say.", None),
        (r"<think>Perhaps \boxed{1}, but", None),
        ("<|channel>thought\nPerhaps \\boxed{1}, but", None),
        ("<|channel>thought\nPerhaps \\boxed{1}.<channel|>I cannot say.", None),
        ("<|channel>thought\nPerhaps \\boxed{1}.<channel|>Verdict: 2", 2),
        (r"[THINK]Perhaps \boxed{1}, but", None),
        (r"[THINK]Perhaps \boxed{1}.[/THINK]It is \boxed{2}.", 2),
        (r"Perhaps \boxed{1}.</think>\boxed{0}", 0),
        ("<|channel|>analysis<|message|>Verdict: 2<|channel|>final<|message|>Verdict: 3", 3),
        ("<|channel|>analysis<|message|>Hm.\nVerdict: 2", None),
    ],
)
def test_the_last_answer_outside_the_reasoning_is_the_verdict(critique, verdict):
    assert read_verdict(critique) == verdict


@pytest.mark.parametrize(
    ("paragraph", "accepts", "rejects"),
    [
        ("This step is correct.", True, False),
        ("There is no error here.", True, False),
        ("This step is incorrect.", False, True),
        ("This is **not** correct.", False, True),
        ("The correct total is 5, so this is a mistake.", False, True),
        ("Let’s see whether it is correct.", False, False),
        ("I cannot find any errors.", False, False),
        ("There are no calculation errors.", False, False),
        ("It does not contain an error.", False, False),
        ("No, that is an error.", False, True),
        ("He buys a box of tissues.", False, False),
    ],
)
def test_a_paragraph_needs_a_cue_and_no_excluded_phrase(paragraph, accepts, rejects):
    assert (Cues().accepts(paragraph), Cues().rejects(paragraph)) == (accepts, rejects)


def test_the_cues_can_be_replaced():
    assert Cues(accept=("richtig",)).accepts("Das ist richtig.")
    assert not Cues().accepts("Das ist richtig.")


REJECTS_STEP_1 = [
    "I will check it, and hope that it is correct.",
    "Paragraph 0 is correct.",
    "Paragraph 1 multiplies 3 by 4.",
    "Using the result of paragraph 0, that is a mistake.",
    r"The first error is in paragraph 1: \boxed{1}",
]
ACCEPTS_ALL = [
    "I hope it is correct.",
    "Step 0 is correct.",
    "<paragraph_1> is okay.",
    r"\boxed{-1}",
]


@pytest.mark.parametrize(
    ("paragraphs", "label", "verdict", "expected"),
    [
        (REJECTS_STEP_1, 1, 1, [(3, "true_rejection")]),
        (REJECTS_STEP_1, -1, 1, [(3, "false_rejection")]),
        (REJECTS_STEP_1, 0, 1, [(1, "false_acceptance")]),
        (REJECTS_STEP_1, 2, 1, []),
        (ACCEPTS_ALL, 1, -1, [(2, "false_acceptance")]),
        (ACCEPTS_ALL, -1, -1, [(1, "true_acceptance"), (2, "true_acceptance")]),
        (ACCEPTS_ALL, -1, None, []),
    ],
)
def test_a_paragraph_belongs_to_the_step_last_named(paragraphs, label, verdict, expected):
    assert list(label_paragraphs(paragraphs, label=label, verdict=verdict, cues=Cues())) == expected
