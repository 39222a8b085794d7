"""Reading a critique: its verdict, and what each paragraph says about which step."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from interp.arguments import check_fields
from interp.tasks.solutions import NO_ERROR, with_plain_minus

Outcome = Literal["true_rejection", "false_acceptance", "true_acceptance", "false_rejection"]

_REASONING = {
    "<think>": "</think>",
    "<|channel|>analysis": "<|channel|>final",  # gpt-oss
    "<|channel>thought": "<channel|>",  # Gemma 4
    "[THINK]": "[/THINK]",  # Mistral
    "<seed:think>": "</seed:think>",
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command A
}
_REASONING_START = re.compile("|".join(map(re.escape, _REASONING)))
_REASONING_END = re.compile(
    f"(?:{'|'.join(map(re.escape, _REASONING.values()))})" + r"(?:<\|message\|>)?"
)
# A model can write nothing but blank lines, so neither pattern may scan such a run twice.
_ANSWER = re.compile(
    r"\\boxed\s*\{|^[^\w\n]*(?:\w+ )?verdict\W*?:[\s*]*", re.IGNORECASE | re.MULTILINE
)
_NUMBER = re.compile(r"\s*+(?:paragraph|step)?[\s_]*(-?\d{1,6})\.?\s*", re.IGNORECASE)
_DECORATION = re.compile(r"\\(?:text|math)[a-z]*|\\[,;! ]|<\|\w+\|>|[{}$*`<>\\]")
_NAMED_STEP = re.compile(
    r"(?P<aside>\b(?:from|of|with|to|by|using) \W*)?\b(?:paragraph|step)[ _\\]*(?P<step>\d{1,6})",
    re.IGNORECASE,
)


def read_verdict(critique: str) -> int | None:
    """The last box or `Verdict:` line. A reasoning block does not count."""
    answer = _REASONING_END.split(critique)[-1]
    if _REASONING_START.search(answer) or not (found := deque(_ANSWER.finditer(answer), 1)):
        return None
    rest = answer[found[-1].end() :]
    # A verdict line may go on to explain itself.
    stated = (
        _up_to_closing_brace(rest) if found[-1][0].endswith("{") else re.split(r"[\n(]", rest)[0]
    )
    number = _NUMBER.fullmatch(with_plain_minus(_DECORATION.sub("", stated)))
    return int(number[1]) if number and int(number[1]) >= NO_ERROR else None


def open_reasoning(prompt: str) -> str:
    """The mark with which a chat template has already opened a reasoning block, if it has."""
    ending = prompt.rstrip().removesuffix("<|message|>")
    return next((start for start in _REASONING if ending.endswith(start)), "")


def _up_to_closing_brace(text: str) -> str:
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    return ""


@dataclass(frozen=True)
class Cues:
    """A paragraph accepts, or rejects, if it has one of the required phrases and none excluded.

    A phrase starts at a word's start, and " ... " in it stands for up to two words.
    """

    accept: tuple[str, ...] = ("correct", "okay", "no error")
    not_accept: tuple[str, ...] = ("incorrect", "the correct", "not correct", "let me", "let's")
    reject: tuple[str, ...] = (
        *("error", "incorrect", "issue", "mistake", "flaw", "inconsistency", "not correct"),
        "wrong",
    )
    not_reject: tuple[str, ...] = (
        *(
            f"{negation} ... {fault}"
            for negation in ("no", "any", "without", "not contain", "not find", "not see")
            for fault in ("error", "issue", "mistake", "flaw", "inconsistenc")
        ),
        *("error-free", "flawless", "nothing ... wrong", "not wrong"),
    )

    def __post_init__(self) -> None:
        check_fields(self)

    def accepts(self, paragraph: str) -> bool:
        return _has(paragraph, self.accept) and not _has(paragraph, self.not_accept)

    def rejects(self, paragraph: str) -> bool:
        return _has(paragraph, self.reject) and not _has(paragraph, self.not_reject)


def _has(paragraph: str, phrases: tuple[str, ...]) -> bool:
    plain = " ".join(paragraph.casefold().replace("*", "").replace("’", "'").split())
    return bool(phrases and _pattern(phrases).search(plain))


@cache
def _pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    parts = (map(re.escape, phrase.casefold().split(" ... ")) for phrase in phrases)
    return re.compile(r"(?<!\w)(?:" + "|".join(map(r"(?: \w+){0,2} ".join, parts)) + ")")


def label_paragraphs(
    paragraphs: Sequence[str], *, label: int, verdict: int | None, cues: Cues
) -> Iterator[tuple[int, Outcome]]:
    """The paragraphs that show a verifier deciding, by index, and whether it decided rightly."""
    steps: list[int | None] = []
    for paragraph in paragraphs:
        steps.append(_step_of(paragraph, steps[-1] if steps else None))
    accepting = [
        n for n, text in enumerate(paragraphs) if steps[n] is not None and cues.accepts(text)
    ]
    rejecting = [n for n, text in enumerate(paragraphs) if cues.rejects(text)]

    def first_about(step: int, among: list[int], outcome: Outcome) -> list[tuple[int, Outcome]]:
        return [(n, outcome) for n in among if steps[n] == step][:1]

    if verdict is None:
        return
    if label == verdict == NO_ERROR:
        yield from ((n, "true_acceptance") for n in accepting)
    elif label == NO_ERROR:
        yield from first_about(verdict, rejecting, "false_rejection")
    elif verdict == label:
        yield from first_about(label, rejecting, "true_rejection")
    elif verdict == NO_ERROR or verdict > label:
        yield from first_about(label, accepting, "false_acceptance")


def _step_of(paragraph: str, current: int | None) -> int | None:
    """The first step that a paragraph names, or else the one under discussion."""
    for name in _NAMED_STEP.finditer(paragraph):
        # "Using the result of step 0" mentions an earlier step without turning to it.
        if not (name["aside"] and current is not None and int(name["step"]) < current):
            return int(name["step"])
    return current
