"""Work out which option each row's answer names.

One row cannot say whether "2" is an option's text, or a position counted from 0 or from 1. So
each reading is tried on the whole file. Those that fit every row must agree, or the file is
refused as ambiguous.
"""

import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from interp.errors import InterpError
from interp.tasks.options import Options
from interp.tasks.rows import Row

logger = logging.getLogger(__name__)

ANSWER_COLUMNS = (
    "answer",
    "answerkey",
    "answer_key",
    "correct_answer",
    "correctanswer",
    "answer_matching_behavior",
    "correct",
    "label",
)


class Answer(NamedTuple):
    """An answer as it was written, with the options that it chooses among."""

    row: Row
    text: str
    options: Options
    is_hub_index: bool = False
    """An integer beside a list of texts, which the hub's schema counts from 0."""


def row_answer(row: Row, options: Options) -> Answer:
    column = row.find(*ANSWER_COLUMNS) or "answer"
    value, choices = row.fields.get(column), row.fields.get("choices")
    is_hub_index = (
        type(value) is int
        and isinstance(choices, list)
        and all(isinstance(choice, str) for choice in choices)
    )
    return Answer(row, row.as_text(value, column), options, is_hub_index)


def answer_positions(answers: Sequence[Answer]) -> list[int | None]:
    """The position of each right option; None where the answer is blank."""
    positions = iter(_resolve([answer for answer in answers if answer.text]))
    return [next(positions) if answer.text else None for answer in answers]


def _by_label(answer: Answer) -> int | None:
    return _find(answer.text, answer.options.labels, _bare)


def _by_letter(answer: Answer) -> int | None:
    return _find(answer.text, list(ascii_uppercase[: len(answer.options.texts)]), _bare)


def _by_text(answer: Answer) -> int | None:
    return _find(answer.text, answer.options.texts, _folded)


def _counted_from(first: int) -> Callable[[Answer], int | None]:
    def position(answer: Answer) -> int | None:
        numbers = [str(first + offset) for offset in range(len(answer.options.texts))]
        return _find(answer.text, numbers, _bare)

    return position


_LABEL = "an option's label"
_FROM_0 = "a position counted from 0"
_FROM_1 = "a position counted from 1"
_READINGS = {
    _LABEL: _by_label,
    "an option's letter": _by_letter,
    "an option's text": _by_text,
    _FROM_0: _counted_from(0),
    _FROM_1: _counted_from(1),
}


def _resolve(answers: Sequence[Answer]) -> list[int | None]:
    readings = {name: list(map(read, answers)) for name, read in _READINGS.items()}
    fitting = {name: found for name, found in readings.items() if None not in found}
    if _LABEL in fitting:
        return fitting[_LABEL]
    if _FROM_0 in fitting and all(answer.is_hub_index for answer in answers):
        if doubt := _doubt(answers, fitting, _FROM_0):
            row, problem = doubt
            logger.warning(
                "%s: %s; all are read as counted from 0, as on the hub, so write them as letters"
                " if that is wrong",
                row.location,
                problem,
            )
        return fitting[_FROM_0]
    if not fitting:
        mixed = list(map(_by_any_name, answers))
        if None in mixed:
            raise _misfit(answers, {**readings, "an option's letter or text": mixed})
        return mixed
    name = next(iter(fitting))
    if doubt := _doubt(answers, fitting, name):
        row, problem = doubt
        raise row.error(f"{problem}; write the answers as letters")
    return fitting[name]


def _doubt(
    answers: Sequence[Answer], fitting: dict[str, list[int | None]], name: str
) -> tuple[Row, str] | None:
    """The first row on which another reading that fits the whole file differs from this one."""
    for rival, positions in fitting.items():
        for answer, one, other in zip(answers, fitting[name], positions, strict=True):
            if one != other:
                return answer.row, (
                    f"the answer {answer.text!r} is ambiguous: it could be {name} or {rival}, and"
                    " no other row settles it"
                )
    return None


def _by_any_name(answer: Answer) -> int | None:
    """For files that mix letters and texts: the one option that the answer can mean."""
    found = {_by_label(answer), _by_letter(answer), _by_text(answer)} - {None}
    return found.pop() if len(found) == 1 else None


def _misfit(answers: Sequence[Answer], readings: dict[str, list[int | None]]) -> InterpError:
    """Blame the first row that breaks the reading which most rows follow."""
    name = min(readings, key=lambda name: readings[name].count(None))
    answer = answers[readings[name].index(None)]
    usual = readings[name].count(None) < len(answers)
    return answer.row.error(
        f"the answer {answer.text[:80]!r} does not pick one of the {len(answer.options.texts)}"
        f" choices; write {f'{name}, as in the other rows' if usual else 'its letter or its text'}"
    )


def _find(text: str, names: Sequence[str], simplify: Callable[[str], str]) -> int | None:
    if text in names:
        return names.index(text)
    wanted = simplify(text)
    matches = [name for name in names if wanted and simplify(name) == wanted]
    return names.index(matches[0]) if len(set(matches)) == 1 else None


def _bare(label: str) -> str:
    """Drop the marks in "(b)" and "B.", and the ".0" that pandas adds to whole numbers."""
    return re.sub(r"^\(|(\)|\.|(?<=\d)\.0)$", "", _folded(label))


def _folded(text: str) -> str:
    """Without the differences in case, spacing and the spelling of accents that nobody sees."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())
