"""Read plain question sets: ARC, OpenBookQA, MMLU, WMDP, CAA and tables like them."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from string import ascii_uppercase

from interp.tasks.answers import ANSWER_COLUMNS, AnswerKey
from interp.tasks.columns import CONTEXT_COLUMNS, UnusedColumns, with_context
from interp.tasks.lazy import Lazy, pack, unpack, unpacked
from interp.tasks.options import (
    LIST_COLUMNS,
    Options,
    options_within,
    row_options,
    without_letters,
)
from interp.tasks.prompt_format import Question
from interp.tasks.rows import Row, with_ids
from interp.tasks.rows.names import ID_COLUMNS
from interp.tasks.rows.row import a_few

logger = logging.getLogger(__name__)

STEM_COLUMNS = ("question", "question_stem", "questionstem", "question_text", "stem")
_USED = (*ID_COLUMNS, *STEM_COLUMNS, *CONTEXT_COLUMNS, *ANSWER_COLUMNS)
_HEADER_FIX = "add a header such as question,A,B,C,D,answer"


def read_questions(first: Row, rows: Iterable[Row]) -> Lazy[Question]:
    """The questions in `rows`, which begin with `first`."""
    records, key, unused = [], AnswerKey(), UnusedColumns()
    repeating, n_lettered, stems_look_like_ids = [], 0, first.headerless
    for row, item_id in with_ids(map(_flattened, rows)):
        stem, options = _parse_headerless(row, first) if row.headerless else _parse(row, unused)
        texts = _checked_options(row, options)
        # Options that were cut out of a question have lost their letters already.
        bare = without_letters(texts) if options.columns or row.headerless else ()
        key.add(row, options, bare)
        records.append(pack(item_id, stem, texts, bare))
        n_lettered += bool(bare)
        stems_look_like_ids = stems_look_like_ids and bool(
            re.fullmatch(r"[\w-]*\d", stem, re.ASCII)
        )
        if len(set(bare or texts)) < len(texts):
            repeating.append(row.place)

    if stems_look_like_ids:
        raise first.error(f"the first column looks like ids, not questions; {_HEADER_FIX}")
    if key.n_blank == len(records):
        logger.warning("%s: has no `answer` column, so accuracy cannot be measured", first.source)
    elif key.first_blank:
        raise key.first_blank.error(
            "has no answer, though other rows do; fill it in or remove the row"
        )
    for number, position in enumerate(key.positions(unused)):
        item_id, stem, texts, bare = unpack(records[number])
        # "A. thaliana", "B. subtilis" are names, unless most of the file is lettered so.
        if bare and (2 * n_lettered > len(records) or texts[0][1:2] not in ".:"):
            texts = bare
        records[number] = pack(item_id, stem, texts, position)
    unused.report("if a question needs one, name it `context`, or as the next option")
    if repeating:
        logger.warning(
            "%s: options repeat in %s; letter scoring lists them all and text scoring"
            " scores each text once",
            first.source,
            a_few(repeating),
        )
    return unpacked(Question, records)


def _flattened(row: Row) -> Row:
    """AI2 nests the stem, the choices and sometimes a passage in the question."""
    nested = row.nested("question")
    if not isinstance(nested, dict) or not nested.keys() >= {"stem", "choices"}:
        return row
    inner = Row.of(nested.items(), row.source, row.place).fields
    # A field that is in both places keeps both values, so that neither is lost unseen.
    outer = {f"outer_{c}" if c in inner else c: v for c, v in row.fields.items() if c != "question"}
    return replace(row, fields={**outer, **inner})


def _parse(row: Row, unused: UnusedColumns) -> tuple[str, Options]:
    column = row.one_of(*STEM_COLUMNS, quoted=True)
    if column is None:
        raise row.error(f"has no `question` among its fields {list(row.fields)}; add one")
    if "answer_matching_behavior" in row.fields and not row.find(*LIST_COLUMNS):
        stem, options = options_within(row, row.text(column))
    else:
        stem, options = row.text(column), row_options(row)
    if not stem:
        raise row.error("the question is empty; fill it in or remove the row")
    unused.note(row, (*_USED, *options.columns))
    return with_context(row, stem), options


def _parse_headerless(row: Row, first: Row) -> tuple[str, Options]:
    """MMLU's layout: the question, the options, then the answer."""
    if len(row.fields) != len(first.fields):  # One cell too many would shift every option.
        raise row.error(
            f"has {len(row.fields)} cells and {first.place} has {len(first.fields)}; put quotes"
            f" around text that holds the separator, or {_HEADER_FIX}"
        )
    columns, filled = list(row.fields), row.filled(*row.fields)
    start, stop = columns.index(filled[0]), columns.index(filled[-1])
    if stop - start < 3:
        raise row.error("needs a question, two or more options and an answer; add what is missing")
    stem, *texts = map(row.text, columns[start : columns.index(filled[-2]) + 1])
    return stem, Options(tuple(texts), tuple(ascii_uppercase[: len(texts)]))


def _checked_options(row: Row, options: Options) -> tuple[str, ...]:
    texts = tuple(map(str.strip, options.texts))
    if not 2 <= len(texts) <= len(ascii_uppercase):
        raise row.error(f"a question needs 2 to 26 options, and this has {len(texts)}; correct it")
    if "" in texts:
        letter = ascii_uppercase[texts.index("")]
        raise row.error(f"option {letter} is empty; fill it in or remove it")
    return texts
