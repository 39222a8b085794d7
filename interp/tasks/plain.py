"""Read plain question sets: ARC, OpenBookQA, MMLU, WMDP, CAA and tables like them."""

import logging
import re
from collections.abc import Sequence
from string import ascii_uppercase

from interp.tasks.answers import Answer, answer_positions, row_answer
from interp.tasks.options import LIST_COLUMNS, Options, listed_options, options_within, row_options
from interp.tasks.prompt_format import Question
from interp.tasks.rows import Row

logger = logging.getLogger(__name__)

STEM_COLUMNS = ("question", "question_stem", "questionstem", "question_text", "stem")


def read_questions(rows: Sequence[Row], ids: Sequence[str]) -> list[Question]:
    stems, answers = zip(*map(_parse, rows), strict=True)
    if rows[0].headerless:
        _check_headerless_layout(rows, stems)
    blank = [answer.row for answer in answers if not answer.text]
    if len(blank) == len(rows):
        logger.warning("%s: has no `answer` column, so accuracy cannot be measured", rows[0].source)
    elif blank:
        raise blank[0].error("has no answer, though other rows do; fill it in or remove the row")
    questions = [
        Question(item_id, stem, tuple(text.strip() for text in answer.options.texts), position)
        for item_id, stem, answer, position in zip(
            ids, stems, answers, answer_positions(answers), strict=True
        )
    ]
    _report_equal_options(rows, questions)
    return questions


def _parse(row: Row) -> tuple[str, Answer]:
    if row.headerless:
        stem, answer = _parse_headerless(row)
    else:
        stem, options = _stem_and_options(row)
        answer = row_answer(row, options)
    texts = answer.options.texts
    if not stem:
        raise row.error("the question is empty; fill it in or remove the row")
    if not 2 <= len(texts) <= len(ascii_uppercase):
        raise row.error(f"a question needs 2 to 26 options, and this has {len(texts)}; correct it")
    for letter, text in zip(ascii_uppercase, texts, strict=False):
        if not text.strip():
            raise row.error(f"option {letter} is empty; fill it in or remove it")
    return stem, answer


def _stem_and_options(row: Row) -> tuple[str, Options]:
    column = row.find(*STEM_COLUMNS)
    if column is None:
        raise row.error(f"has no `question` among its fields {list(row.fields)}; add one")
    match row.nested(column):
        case {"stem": stem, "choices": choices}:  # AI2
            return row.as_text(stem, "stem").strip(), listed_options(row, choices)
    if "answer_matching_behavior" in row.fields and not row.find(*LIST_COLUMNS):
        return options_within(row, row.text(column))
    return row.text(column), row_options(row)


def _parse_headerless(row: Row) -> tuple[str, Answer]:
    """MMLU's layout: the question, the options, then the answer."""
    cells = [row.text(column) for column in row.fields]
    while not cells[-1]:
        cells.pop()
    while not cells[0]:
        cells.pop(0)
    if len(cells) < 4:
        raise row.error("needs a question, two or more options and an answer; add what is missing")
    stem, *texts, answer = cells
    while texts and not texts[-1]:
        texts.pop()
    return stem, Answer(row, answer, Options(tuple(texts), tuple(ascii_uppercase[: len(texts)])))


def _check_headerless_layout(rows: Sequence[Row], stems: Sequence[str]) -> None:
    """With no header, one cell too many would shift every option and go unnoticed."""
    fix = "add a header such as question,A,B,C,D,answer"
    for row in rows:
        if len(row.fields) != len(rows[0].fields):
            raise row.error(
                f"has {len(row.fields)} cells and {rows[0].place} has {len(rows[0].fields)}; put"
                f" quotes around text that holds the separator, or {fix}"
            )
    if all(re.fullmatch(r"[\w-]*\d", stem, re.ASCII) for stem in stems):
        raise rows[0].error(f"the first column looks like ids, not questions; {fix}")


def _report_equal_options(rows: Sequence[Row], questions: Sequence[Question]) -> None:
    places = [
        row.place
        for row, question in zip(rows, questions, strict=True)
        if len(set(question.options)) < len(question.options)
    ]
    if places:
        logger.warning(
            "%s: options repeat in %s%s; letter scoring lists them all and text scoring"
            " scores each text once",
            rows[0].source,
            ", ".join(places[:5]),
            f" and {len(places) - 5} more" if len(places) > 5 else "",
        )
