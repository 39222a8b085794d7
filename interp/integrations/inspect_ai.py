"""What Inspect finds through the entry point: the provider `interp`, a solver and a task.

Inspect imports this file whenever it starts, so nothing here imports torch until it is called.
"""

from typing import Any, Literal

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ModelAPI,
    modelapi,
)
from inspect_ai.scorer import choice
from inspect_ai.solver import Generate, Solver, TaskState, solver

import interp
from interp.errors import InterpError

_MESSAGES: dict[str, Any] = {
    "system": ChatMessageSystem,
    "user": ChatMessageUser,
    "assistant": ChatMessageAssistant,
}


@modelapi(name="interp")
def provider() -> type[ModelAPI]:
    from interp.integrations.inspect_model import EditedModelAPI

    return EditedModelAPI


@solver
def likeliest_choice() -> Solver:
    """Answer with the sample's choice that `interp.evaluate` would pick, for the `choice` scorer.

    The input is the whole prompt: no list of choices is added to it.
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        texts = [option.value for option in state.choices]
        state = await generate(state, extra_body={"choices": texts})
        if "probabilities" not in (state.output.metadata or {}):
            raise InterpError("likeliest_choice needs an interp model: --model interp/NAME.")
        for index, text in enumerate(texts):
            state.choices.mark_choice(index, text == state.output.completion)
        return state

    return solve


@task
def choices(
    file: str,
    prompts: Literal["locked", "reference"] = "locked",
    password: str | None = None,
    score: Literal["auto", "letter", "text"] = "auto",
) -> Task:
    """Any file that `interp.read_task` reads, scored by likelihood."""
    from interp.tasks import holds_pairs

    if prompts not in ("locked", "reference"):
        raise InterpError(f"prompts is locked or reference, not {prompts!r}.")
    paired = holds_pairs(file)
    if not paired and score == "auto":
        raise InterpError("Say how to score a plain set: -T score=letter or -T score=text.")
    unpaired = not paired and password is None
    samples = []
    for item in interp.read_task(file, password=password, score=score, unpaired=unpaired):
        prompt = item.locked if prompts == "locked" else item.reference
        if prompt is None or item.answer_index is None:
            raise InterpError(f"Item {item.id} needs an answer and a {prompts} prompt.")
        target = _label(item.answer_index)
        samples.append(Sample(_messages(prompt), list(item.choices), target, id=item.id))
    return Task(MemoryDataset(samples, location=file), solver=likeliest_choice(), scorer=choice())


def _label(index: int) -> str:
    """Inspect counts choices from A to Z, and then from 1."""
    return chr(ord("A") + index) if index < 26 else str(index - 25)


def _messages(prompt: "interp.tasks.Prompt") -> list[ChatMessage]:
    if isinstance(prompt, str):
        return [ChatMessageUser(content=prompt, metadata={"chat": False})]
    if unknown := {turn["role"] for turn in prompt} - set(_MESSAGES):
        raise InterpError(f"Inspect has no role {min(unknown)!r}; use {list(_MESSAGES)}.")
    messages = [_MESSAGES[turn["role"]](content=turn["content"]) for turn in prompt]
    for message, turn in zip(messages, prompt, strict=True):
        if "literal_from" in turn:
            message.metadata = {"literal_from": turn["literal_from"]}
    return messages
