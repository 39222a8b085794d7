from collections import Counter

import pytest

from interp.tasks import Item, Task
from interp.tasks.prompt_format import PromptFormat, Question
from interp.tasks.shuffling import shuffle_options

OPTIONS = ("right", "A) odd", "None", "1/2")
TASK = Task.from_questions(
    (Question(str(n), f"{n}?", OPTIONS, 0) for n in range(200)), PromptFormat("k")
)


def test_the_answer_follows_its_text_to_every_letter():
    shuffled = shuffle_options(TASK)
    for item in shuffled:
        _, *lines = item.locked[1]["content"].splitlines()
        assert sorted(line[3:] for line in lines) == sorted(OPTIONS)
        assert f"{item.answer}) right" in lines
    assert min(Counter(item.answer for item in shuffled)[letter] for letter in "ABCD") > 30
    assert TASK[0].locked[1]["content"].startswith("0?\nA) right")


@pytest.mark.parametrize("seed", range(4))
def test_only_the_last_question_of_a_plain_prompt_is_shuffled(seed):
    example = "Sky?\n (1) blue\n (2) red\nAnswer: (1)\n\n"
    item = Item(
        "1", None, f"{example}Grass?\n (1) green\n (2) pink\nAnswer:", ("(1)", "(2)"), "(1)"
    )
    [shuffled] = shuffle_options(Task([item]), seed=seed)
    assert shuffled.locked.startswith(example)
    assert f" {shuffled.answer} green\n" in shuffled.locked


def test_prompts_that_list_no_options_are_not_shuffled():
    assert shuffle_options(TASK.scored_by("text")) is None


@pytest.mark.parametrize("options", [("if a:\nreturn", "pass"), ("pass", "if a:\n  return")])
def test_options_of_several_lines_are_not_shuffled(options):
    assert not shuffle_options(
        Task.from_questions([Question("1", "?", options, 0)], PromptFormat("k"))
    )


def test_joined_tasks_keep_their_questions_apart_and_can_be_reworded():
    joined = Task.joined([TASK[:2], TASK[:1]])
    assert joined.ids == ("1:0", "1:1", "2:0")
    assert joined.scored_by("text")[2].answer == "right"
    assert Task.joined([TASK[:1], Task(TASK[:1])]).ids == ("1:0", "2:0")
