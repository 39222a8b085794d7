"""The columns beside a question: passages join it, and none that may matter is dropped silently."""

import logging
import re
from collections.abc import Iterable

from interp.tasks.prompts import Prompt
from interp.tasks.rows import Row
from interp.tasks.rows.names import is_metadata
from interp.tasks.rows.row import a_few

logger = logging.getLogger(__name__)

CONTEXT_COLUMNS = (
    "background",
    "scenario",
    "passage",
    "passages",
    "article",
    "paragraph",
    "story",
    "context",
    "contexts",
    "premise",
    "hint",
)
_MEDIA = re.compile(
    r"(?:question_|decoded_)?(?:image|img|picture|photo|figure|diagram|audio|video)s?"
    r"(?:_?(?:\d+|url|link|path|file|name|filename|id))?"
)


def with_context(row: Row, question: str) -> str:
    """A question after the passages that go with it."""
    for column in row.filled(*reversed(CONTEXT_COLUMNS)):
        for passage in reversed(row.texts(column)):
            # Some sets repeat the passage at the start of the question.
            if not question.startswith((f"{passage} ", f"{passage}\n")):
                question = f"{passage}\n\n{question}"
    return question


class UnusedColumns:
    """Notes the columns that hold something which a reader leaves out."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._reported: list[str] = []
        self._source = ""

    def note(self, row: Row, used: Iterable[str | None]) -> None:
        for column in sorted(row.fields.keys() - self._known - set(used)):
            if row.fields[column] in (None, [], {}):
                continue
            if _MEDIA.fullmatch(column):
                raise row.error(
                    f"has something in `{column}`, and a prompt holds only text; remove the rows"
                    " that need it, or else the column"
                )
            self._known.add(column)
            if not is_metadata(column):
                self.add(row, column)

    def add(self, row: Row, column: str) -> None:
        self._source = row.source
        self._reported.append(f"`{column}`")

    def report(self, fix: str) -> None:
        if self._reported:
            names = a_few(self._reported, 20)
            logger.warning("%s: the model is not shown %s; %s", self._source, names, fix)


def already_asked(row: Row, prompt: Prompt, columns: Iterable[str]) -> list[str]:
    """Those of the columns whose text a ready-made prompt holds."""
    asked = prompt if isinstance(prompt, str) else "\n".join(turn["content"] for turn in prompt)
    return [column for column in row.filled(*columns) if str(row.fields[column]).strip() in asked]
