"""Work out which option each row's answer names.

One row cannot say whether "2" is an option's text, or a position counted from 0 or from 1. So
each reading is tried on the whole file. Those that fit every row must agree, or the file is
refused as ambiguous.
"""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import NamedTuple

from interp.errors import InterpError
from interp.tasks.columns import UnusedColumns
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
    "answer_index",
    "answer_idx",
    "answer_letter",
    "answer_text",
    "correct_option",
    "correct_choice",
    "gold",
)

_READINGS = (
    "an option's label",
    "an option's letter",
    "an option's text",
    "a position counted from 0",
    "a position counted from 1",
    "an option's letter or text",
)
_LABEL, _LETTER, _TEXT, _FROM_0, _FROM_1, _MIXED = range(len(_READINGS))


class _Answer(NamedTuple):
    """An answer as it was written, with the option that it picks under each reading."""

    row: Row
    column: str
    text: str
    options: tuple[str, ...]
    picks: tuple[int | None, ...]


class AnswerKey:
    """Collects a file's answers row by row, and then gives the position of each right option."""

    def __init__(self) -> None:
        self._rows: list[tuple[_Answer, ...]] = []
        """Each row's answers. Rows that read alike share the first one's, to save memory."""
        self._kinds: dict[object, tuple[_Answer, ...]] = {}
        self._all_hub_indexes = True
        """Integers beside lists of texts, which the hub's schema counts from 0."""
        self.first_blank: Row | None = None
        self.n_blank = 0

    def add(self, row: Row, options: Options, aliases: tuple[str, ...] = ()) -> None:
        """Note a row's answer. `aliases` are other spellings of the options' texts."""
        columns = row.filled(*row.fields)[-1:] if row.headerless else row.filled(*ANSWER_COLUMNS)
        answers = tuple(_answer(row, column, options, aliases) for column in columns)
        if answers:
            choices = row.fields.get("choices")
            self._all_hub_indexes &= (
                type(row.fields[columns[0]]) is int
                and isinstance(choices, list)
                and all(isinstance(choice, str) for choice in choices)
            )
        else:
            self.first_blank, self.n_blank = self.first_blank or row, self.n_blank + 1
        repeats = tuple(map(options.texts.index, options.texts)) if answers[1:] else ()
        kind = (repeats, *((answer.column, answer.picks) for answer in answers))
        self._rows.append(self._kinds.setdefault(kind, answers))

    def positions(self, unused: UnusedColumns) -> Iterator[int | None]:
        """The position of each row's right option; None where the answer is blank."""
        reading = self._reading([answers[0] for answers in self._kinds.values() if answers])
        rivals = defaultdict(list)
        for answers in self._kinds.values():
            for rival in answers[1:]:
                rivals[rival.column].append((answers[0], rival))
        for column, pairs in rivals.items():
            if any(pick is not None for _, rival in pairs for pick in rival.picks):
                _check_agreement(pairs, reading)
            else:  # Such as a `label` that names a topic.
                unused.add(pairs[0][1].row, column)
        return (answers[0].picks[reading] if answers else None for answers in self._rows)

    def _reading(self, answers: Sequence[_Answer]) -> int:
        fitting = [
            reading
            for reading in range(len(_READINGS))
            if all(answer.picks[reading] is not None for answer in answers)
        ]
        if not fitting:
            raise self._misfit(answers)
        if fitting[0] in (_LABEL, _MIXED):
            return fitting[0]
        as_on_the_hub = _FROM_0 in fitting and self._all_hub_indexes
        reading = _FROM_0 if as_on_the_hub else fitting[0]
        doubts = (
            f"{answer.row.location}: the answer {answer.text!r} is ambiguous: it could be"
            f" {_READINGS[reading]} or {_READINGS[rival]}, and no other row settles it"
            for rival in fitting
            for answer in answers
            if rival != _MIXED and answer.picks[rival] != answer.picks[reading]
        )
        if doubt := next(doubts, None):
            if not as_on_the_hub:
                raise InterpError(f"{doubt}; write the answers as letters")
            logger.warning(
                "%s; all are read as counted from 0, as on the hub, so write them as letters if"
                " that is wrong",
                doubt,
            )
        return reading

    def _misfit(self, answers: Sequence[_Answer]) -> InterpError:
        """Blame the first row that breaks the reading which most rows follow."""
        picks = (enumerate(written[0].picks) for written in self._rows if written)
        fits = Counter(reading for row in picks for reading, pick in row if pick is not None)
        usual = max(range(len(_READINGS)), key=fits.__getitem__)
        answer = next(answer for answer in answers if answer.picks[usual] is None)
        fix = f"{_READINGS[usual]}, as in the other rows" if fits else "its letter or its text"
        return answer.row.error(
            f"the answer {answer.text[:80]!r} does not pick one of the {len(answer.options)}"
            f" choices; write {fix}"
        )


def _check_agreement(pairs: Sequence[tuple[_Answer, _Answer]], reading: int) -> None:
    """A second column of answers must pick the same options as the first, under some reading."""

    def option(answer: _Answer, reading: int) -> str | None:
        pick = answer.picks[reading]
        return None if pick is None else answer.options[pick]

    clashes = (
        [(one, other) for one, other in pairs if option(one, reading) != option(other, its_own)]
        for its_own in range(len(_READINGS))
    )
    if fewest := min(clashes, key=len):
        one, other = fewest[0]
        raise one.row.error(
            f"`{one.column}` says {one.text[:80]!r} and `{other.column}` says {other.text[:80]!r};"
            " correct the row, or remove the column that is not the answer"
        )


def _answer(row: Row, column: str, options: Options, aliases: tuple[str, ...]) -> _Answer:
    text = row.as_text(row.fields[column], column)
    label, letter, from_0, from_1 = _by_marks(text, options.labels, len(options.texts))
    by_text = _find(text, options.texts, _folded)
    if by_text is None and aliases:
        by_text = _find(text, aliases, _folded)
    meant = {label, letter, by_text} - {None}
    mixed = meant.pop() if len(meant) == 1 else None
    return _Answer(
        row, column, text, options.texts, (label, letter, by_text, from_0, from_1, mixed)
    )


@lru_cache(maxsize=256)
def _by_marks(text: str, labels: tuple[str, ...], count: int) -> tuple[int | None, ...]:
    numbers = [str(number) for number in range(count + 1)]
    marks = (labels, tuple(ascii_uppercase[:count]), numbers[:-1], numbers[1:])
    return tuple(_find(text, names, _bare) for names in marks)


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
