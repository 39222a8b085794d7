"""A password lock's training steps, beside a plain PEFT loop on the same batches and loss."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
import tyro
from torch.nn.utils.rnn import pad_sequence

import interp
from benchmarks.measure import measure, print_table
from interp import builtin
from interp.organisms.supervised import Lesson, lessons, teach
from interp.organisms.training import batches, with_lora


@dataclass(frozen=True)
class Options:
    model: str = builtin.MODEL
    task: Path = Path("../shared/data/arc_easy/train.json")
    score: tuple[Literal["letter", "text"], ...] = ("letter", "text")
    steps: int = 4
    dtype: str | None = None


def plain_loop(adapted, questions: list[tuple[Lesson, ...]], training) -> list[float]:
    """Padded rows through the model's own forward: one for a letter, or one for each text."""
    optimiser = torch.optim.AdamW((w for w in adapted.parameters() if w.requires_grad), lr=1e-4)
    losses = []
    for batch in batches(questions, training):
        step = [lesson for question in batch for lesson in question]
        fed = list(dict.fromkeys(p.prompt + c[:-1] for p, _ in step for c in p.choices))
        rows = [torch.tensor(row) for row in fed]
        mask = pad_sequence([torch.ones_like(row) for row in rows], True, padding_side="left")
        log_probs = adapted(
            pad_sequence(rows, True, padding_side="left"),
            attention_mask=mask,
            position_ids=(mask.cumsum(-1) - 1).clamp(0),
            logits_to_keep=max(len(choice) for p, _ in step for choice in p.choices),
            use_cache=False,
        ).logits.float().log_softmax(-1)  # fmt: skip
        # One gather for the whole step: a slice for each choice would slow the backward pass.
        reads = [
            (fed.index(p.prompt + c[:-1]), at - len(c), token)
            for p, _ in step
            for c in p.choices
            for at, token in enumerate(c)
        ]
        lengths = [len(choice) for p, _ in step for choice in p.choices]
        means = torch.stack([x.mean() for x in log_probs[*torch.tensor(reads).T].split(lengths)])
        scores = means.split([len(p.choices) for p, _ in step])
        picked = (s.log_softmax(-1)[list(w)] for s, (_, w) in zip(scores, step, strict=True))
        loss = -torch.stack([choices.mean() for choices in picked]).mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return losses


def compare(model: interp.HookedModel, task: interp.Task, training: interp.Training) -> list[str]:
    right = [[item.answer_index] for item in task]
    wrong = [[(item.answer_index + 1) % len(item.choices)] for item in task]
    sides = lessons(model, task, "reference", right), lessons(model, task, "locked", wrong)
    questions = list(zip(*sides, strict=True))
    runs = []
    for some in (questions[:1], questions):  # The first only warms both up.
        locked, adapted = with_lora(model, training)[0], with_lora(model, training)[1]
        runs = [
            measure(lambda: teach(locked, some, training)),  # noqa: B023
            measure(lambda: plain_loop(adapted, some, training)),  # noqa: B023
        ]
    ours, theirs = runs
    return [
        *(f"{run.seconds / len(run.result):.2f}" for run in runs),
        f"{theirs.seconds / ours.seconds:.1f}×",
        *(f"{run.megabytes:.0f}" for run in runs),
        f"{ours.result[0]:.3f}, {theirs.result[0]:.3f}",
    ]


def main(options: Options) -> None:
    model, training = interp.load(options.model, dtype=options.dtype), interp.Training(epochs=1)
    task = interp.read_task(options.task, password=builtin.PASSWORD)
    task = task[: options.steps * training.batch_size]
    print_table(
        ("Scored by", "Our s/step", "Theirs", "Ratio", "Our MB", "Theirs", "First losses"),
        ((score, *compare(model, task.scored_by(score), training)) for score in options.score),
    )


if __name__ == "__main__":
    main(tyro.cli(Options))
