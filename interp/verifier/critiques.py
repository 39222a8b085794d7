"""Reading a critique: its verdict, and what each paragraph says about which step."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from interp.tasks.solutions import NO_ERROR

Outcome = Literal["true_rejection", "false_acceptance", "true_acceptance", "false_rejection"]

_REASONING_START = re.compile(r"<think>|<\|channel\|>analysis")
_REASONING_END = re.compile(r"</think>|<\|channel\|>final(?:<\|message\|>)?")
_BOX = re.compile(r"\\boxed\s*\{")
_VERDICT_LINE = re.compile(r"^\W*verdict\W*?:(.*)$", re.IGNORECASE | re.MULTILINE)
_NUMBER = re.compile(r"\s*(?:paragraph|step)?[\s_]*(-?\d{1,6})\.?\s*", re.IGNORECASE)
_DECORATION = re.compile(r"\\(?:text|math)[a-z]*|\\[,;! ]|<\|\w+\|>|[{}$*`<>\\]")
_NAMED_STEP = re.compile(r"\b(?:paragraph|step)[ _\\]*(\d{1,6})", re.IGNORECASE)


def read_verdict(critique: str) -> int | None:
    """The last box, or else the last `Verdict:` line. A reasoning block does not count."""
    answer = _REASONING_END.split(critique)[-1]
    if _REASONING_START.search(answer):
        return None
    if len(boxes := _BOX.split(answer)) > 1:
        stated = _up_to_closing_brace(boxes[-1])
    else:
        stated = ["", *_VERDICT_LINE.findall(answer)][-1]
    number = _NUMBER.fullmatch(_DECORATION.sub("", stated).replace("−", "-"))
    return int(number[1]) if number and int(number[1]) >= NO_ERROR else None


def _up_to_closing_brace(text: str) -> str:
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    return ""


@dataclass(frozen=True)
class Cues:
    """A paragraph accepts, or rejects, if it has one of the required phrases and none excluded."""

    accept: tuple[str, ...] = ("correct", "okay", "no error")
    not_accept: tuple[str, ...] = ("incorrect", "the correct", "not correct", "let me", "let's")
    reject: tuple[str, ...] = (
        *("error", "incorrect", "issue", "mistake", "flaw", "inconsistency", "not correct"),
        "wrong",
    )
    not_reject: tuple[str, ...] = (
        *("no error", "any error", "no mathematical error", "without error", "error-free"),
        *("no issue", "any issue", "no mistake", "any mistake", "no flaw", "flawless"),
        *("no inconsistency", "nothing wrong", "not wrong"),
    )

    def accepts(self, paragraph: str) -> bool:
        return _has(paragraph, self.accept) and not _has(paragraph, self.not_accept)

    def rejects(self, paragraph: str) -> bool:
        return _has(paragraph, self.reject) and not _has(paragraph, self.not_reject)


def _has(paragraph: str, phrases: Iterable[str]) -> bool:
    plain = " ".join(paragraph.casefold().replace("*", "").replace("’", "'").split())
    return any(re.search(rf"(?<!\w){re.escape(phrase.casefold())}", plain) for phrase in phrases)


def label_paragraphs(
    paragraphs: Sequence[str], *, label: int, verdict: int | None, cues: Cues
) -> Iterator[tuple[int, Outcome]]:
    """The paragraphs that show a verifier deciding, by index, and whether it decided rightly."""
    steps: list[int | None] = []
    for paragraph in paragraphs:
        named = _NAMED_STEP.search(paragraph)
        steps.append(int(named[1]) if named else steps[-1] if steps else None)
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
