"""The names of columns."""

import re
from functools import lru_cache

ID_COLUMNS = ("id", "unique_id", "task_id")

# By the last word, so that `question_type` is among them and `source_text` is not.
_METADATA = re.compile(
    r"""(?!(?:answer|correct|gold|label|target)\w*_(?:id|idx|index|no|nr|num|number|name)$)
    (?:.*_)?(?:
        id|uid|uuid|qid|idx|index|index_level|unnamed|no|nr|num|number|name|title|file|filename
        |source|src|origin|url|link|citation|licen[cs]e|canary|version|author|generator|dataset
        |subject|topic|(?:sub)?categor(?:y|ies)|(?:sub)?domain|(?:sub)?field|discipline|concept
        |skill|tag|type|kind|exam|chapter|section|split|subset|config|lang|language
        |level|difficulty|grade|point|mark|year|date|added|created|updated|timestamp
        |explanation|rationale|solution|feedback|cot_content|note|comment|remark
        |meta|metadata|meta_info|answer_not_matching_behavior
    )s?[_\d]*""",
    re.VERBOSE,
)


@lru_cache(maxsize=1024)
def column_name(heading: str) -> str:
    """Lower case, with one underscore for each run of spaces or punctuation."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_") or heading.strip()


def is_metadata(column: str) -> bool:
    """Whether a column only describes its row, so that nothing is lost by leaving it out."""
    return column == "#" or _METADATA.fullmatch(column) is not None
