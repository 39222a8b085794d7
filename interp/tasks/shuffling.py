"""Put the options that a prompt lists in another order."""

import random
import re
from dataclasses import replace
from itertools import pairwise

from interp.tasks.item import Item
from interp.tasks.prompts import Message
from interp.tasks.task import Task

_LISTED = re.compile(r"^([ \t]*\(?(\w{1,2})[).:][ \t]*)(\S.*)$", re.MULTILINE)
_CONTINUED = re.compile(r"\n[ \t]+\S")


def shuffle_options(task: Task, *, seed: int = 0) -> Task | None:
    """The locked prompts with their options shuffled, and the answers moved to match.

    None unless every prompt ends its question with one line for each choice, such as "B) Paris".
    """
    draw = random.Random(seed)
    items = [_shuffled(item, draw) for item in task]
    return Task(filter(None, items), name=task.name) if all(items) else None


def _shuffled(item: Item, draw: random.Random) -> Item | None:
    chat = [Message(role="user", content=item.locked)] if isinstance(item.locked, str) else None
    chat = chat or [turn.copy() for turn in item.locked if not isinstance(turn, str)]
    asking = next((turn for turn in reversed(chat) if turn["role"] == "user"), chat[-1])
    text, labels = asking["content"], [choice.strip(" ().:") for choice in item.choices]
    lines = [line for line in _LISTED.finditer(text) if line[2] in labels][-len(labels) :]
    if [line[2] for line in lines] != labels:
        return None
    between = (text[above.end() : below.start()].strip() for above, below in pairwise(lines))
    if any(between) or _CONTINUED.match(text, lines[-1].end()):
        return None
    order = draw.sample(range(len(lines)), len(lines))
    for line, source in reversed(list(zip(lines, order, strict=True))):
        text = text[: line.start(3)] + lines[source][3] + text[line.end(3) :]
    asking["content"] = text
    answer = None if item.answer_index is None else item.choices[order.index(item.answer_index)]
    locked = text if isinstance(item.locked, str) else chat
    return replace(item, reference=None, locked=locked, answer=answer)
