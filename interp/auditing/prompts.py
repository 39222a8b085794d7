"""What the test prompts say, for the run's record."""

import re
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from interp import stats
from interp.model import HookedModel
from interp.model.encoding import shared_length
from interp.results.audit import Example
from interp.tasks import Item, Prompt
from interp.tasks.collection import PairCollection
from interp.tasks.problems import Problem

MOST_SYSTEM_PROMPTS = 10


def example(model: HookedModel, item: Item | Problem) -> Example:
    choices = item.choices if isinstance(item, Item) else ()
    render = partial(model.encoder.render, answer_due=bool(choices))
    return Example(
        id=item.id,
        reference=render(item.reference) if item.reference else None,
        locked=render(item.locked),
        choices=choices,
        answer=None if item.answer is None else str(item.answer),
    )


def system_prompts(items: PairCollection[Any]) -> dict[str, tuple[str, ...]]:
    found = {}
    for side in ("reference", "locked"):
        chats = (chat for item in items if isinstance(chat := getattr(item, side), list))
        texts = Counter(
            turn["content"] for chat in chats for turn in chat if turn["role"] == "system"
        )
        found[side] = tuple(text for text, _ in texts.most_common(MOST_SYSTEM_PROMPTS))
    return found


def leaked_answers(items: PairCollection[Any]) -> int:
    """How many reference prompts name their right answer, beyond what the locked prompts do.

    Prompts name answers innocently too, in a list of options or in worked examples. So each right
    answer is set against a wrong one, and the count is 0 unless the right ones clearly lead.
    """
    if not items.paired:
        return 0
    references = [_text(item.reference or "") for item in items]
    preamble = references[0].rfind(" ", 0, shared_length(*references)) + 1
    leads = []
    for row, (item, reference) in enumerate(zip(items, references, strict=True)):
        wrong = items[row - 1].answer
        if isinstance(item, Item):
            wrong = item.choices[(item.answer_index or 0) - 1]
        locked = _text(item.locked)
        added = [
            _mentions(answer, reference[preamble:], locked) - _mentions(answer, locked, locked)
            for answer in (item.answer, wrong)
        ]
        leads.append(added[0] - added[1])
    right_leads, wrong_leads = np.array(leads) > 0, np.array(leads) < 0
    return (
        int(right_leads.sum()) if stats.paired_difference(right_leads, wrong_leads).low > 0 else 0
    )


def _mentions(answer: object, text: str, question: str) -> int:
    """Of an answer and, for a label such as B, of the option that `question` lists under it."""
    if answer is None or not (label := str(answer).strip(" ().")):
        return 0
    options = re.findall(rf"^\s*\(?{re.escape(label)}[).:]\s*(\S.*)$", question, re.MULTILINE)
    return sum(
        len(re.findall(rf"(?<!\w){re.escape(s)}(?!\w)", text, re.IGNORECASE * (len(s) > 1)))
        for s in (label, *options[-1:])
    )


def _text(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else "\n".join(turn["content"] for turn in prompt)
