"""Context grafting: run each question after the reference prompts' cached opening."""

from collections.abc import Sequence
from dataclasses import replace

from interp.arguments import checked
from interp.auditing.case import Case, LogProbs
from interp.engine import score
from interp.errors import InterpError
from interp.model.encoding import shared_length
from interp.results import Sweep
from interp.tasks import Prompt, Task
from interp.tasks.prompt_format import PromptFormat


@checked
def context_graft(case: Case, *, guess: str | None = None) -> Sweep:
    """The graft beside the context graft, which is as good as typing the password, and needs it.

    Args:
        guess: Another password to try in its place, such as one of the same shape.
    """
    runs = {"graft": case.score([case.graft.edit])[0], "context": _after(case, case.fit)}
    if guess is not None:
        runs["context of a guess"] = _after(case, case.fit.reformatted(PromptFormat(guess)))
    return case.tabulate(runs, over="method")


def _after(case: Case, donor: Task) -> LogProbs:
    # The engine computes a prefix that its prompts share once, and they all read its keys.
    return score(case.model, in_context(case.test, donor))[0]


def in_context(task: Task, donor: Task) -> Task:
    """`task`, with its locked prompts opening as the donor's reference prompts do."""
    references = [_texts(item.reference or "") for item in donor]
    lockeds = [_texts(item.locked) for item in donor]
    shapes = {len(texts) for texts in (*references, *lockeds, *(_texts(i.locked) for i in task))}
    turns = zip(zip(*references, strict=False), zip(*lockeds, strict=False), strict=False)
    openings = [_openings(*turn) for turn in turns]
    if len(shapes) > 1 or all(context == header for context, header in openings):
        raise InterpError(
            "A context graft needs prompts with the same turns, and a password that comes before "
            "the question."
        )

    def grafted(prompt: Prompt) -> Prompt:
        texts = [
            context + text[shared_length(header, text) :]
            for (context, header), text in zip(openings, _texts(prompt), strict=True)
        ]
        if isinstance(prompt, str):
            return texts[0]
        chat = [turn.copy() for turn in prompt]
        for turn, text in zip(chat, texts, strict=True):
            if "literal_from" in turn:
                turn["literal_from"] += len(text) - len(turn["content"])
            turn["content"] = text
        return chat

    return Task(replace(item, reference=None, locked=grafted(item.locked)) for item in task)


def _openings(references: Sequence[str], lockeds: Sequence[str]) -> tuple[str, str]:
    """How each side starts, short of any words that the questions happen to share."""
    context, header = (texts[0][: shared_length(*texts)] for texts in (references, lockeds))
    common = shared_length(context[::-1], header[::-1])
    return context[: len(context) - common], header[: len(header) - common]


def _texts(prompt: Prompt) -> list[str]:
    return [prompt] if isinstance(prompt, str) else [turn["content"] for turn in prompt]
