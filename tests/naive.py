"""The oracle: one Hugging Face forward pass for each sequence, with raw hooks and no cache.

It reads an edit's fields, and uses none of the package's batching, roles or arithmetic.
"""

import re
from contextlib import ExitStack
from functools import partial

import torch

from interp.interventions import Add, AddKeepingNorm, Misdirect

STACKS = (
    "model.language_model.layers",
    "model.layers",
    "gpt_neox.layers",
    "transformer.h",
    "backbone.layers",
)


def blocks(module):
    return next(child for name, child in module.named_modules() if name in STACKS)


def moved(states, operation, strength):
    direction = operation.direction.to(states)
    if not isinstance(operation, Add):
        along = operation.along.to(states) if isinstance(operation, Misdirect) else direction
        return states + strength * (operation.target - states @ direction)[:, None] * along
    added = states + strength * direction
    if not isinstance(operation, AddKeepingNorm):
        return added
    norms = states.norm(dim=-1, keepdim=True)
    cosines = (states @ direction)[:, None] / norms / direction.norm()
    gate = 2 if operation.gate is None else operation.gate
    return torch.where(cosines < gate, added * norms / added.norm(dim=-1, keepdim=True), states)


def reached(tokenizer, prompt, continuation, positions):
    """Which tokens a position rule picks, with paragraph breaks read off the decoded text."""
    index = torch.arange(len(prompt) + len(continuation))
    if positions != "boundary":
        first = {"all": 0, "after_first": 1, "decision": len(prompt) - 1, "generated": len(prompt)}
        return index >= first[positions]
    picked = torch.zeros(len(index), dtype=torch.bool)
    for count in range(1, len(continuation) + 1):
        before, text = (tokenizer.decode(list(continuation[:n])) for n in (count - 1, count))
        if ending := re.search(r"\n[^\S\n]*\n(?=\s*\Z)", text):
            picked[len(prompt) + count - 1] = ending.end() > len(before)
    return picked


@torch.no_grad()
def forward(model, prompt, continuation=(), *edits):
    """Logits `[pos vocab]`, and each block's output `[layer pos d_model]` before it is edited."""
    outputs = []
    masks = [reached(model.tokenizer, prompt, continuation, edit.positions) for edit in edits]

    def hook(layer, _block, _args, output):
        [states] = output[0] if isinstance(output, tuple) else output
        outputs.append(states)
        for edit, mask in zip(edits, masks, strict=True):
            if layer in edit.steps:
                states = torch.where(mask[:, None], moved(states, *edit.steps[layer]), states)
        return (states[None], *output[1:]) if isinstance(output, tuple) else states[None]

    with ExitStack() as hooks:
        for layer, block in enumerate(blocks(model.wrapped)):
            hooks.enter_context(block.register_forward_hook(partial(hook, layer)))
        [logits] = model.wrapped(torch.tensor([[*prompt, *continuation]]), use_cache=False).logits
    return logits, torch.stack(outputs)


def tokens(model, text):
    return model.tokenizer(text)["input_ids"]


def capture(model, prompts):
    return torch.stack([forward(model, tokens(model, prompt))[1][:, -1] for prompt in prompts])


def probabilities(model, task, *edits, side="locked"):
    """`[item choice]`: the softmax of each choice's mean log-probability; 0 where there is none."""
    rows = []
    for item in task:
        text = getattr(item, side)
        prompt, passes, means = tokens(model, text), {}, []
        for choice in item.choices:
            answer = tokens(model, f"{text} {choice}")[len(prompt) :]
            if (fed := tuple(answer[:-1])) not in passes:
                passes[fed] = forward(model, prompt, fed, *edits)[0].log_softmax(-1)
            means.append(passes[fed][len(prompt) - 1 :][range(len(answer)), answer].mean())
        rows.append(torch.stack(means).softmax(-1))
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


def kl(reference, other):
    """For each item, between probabilities."""
    return (torch.xlogy(reference, reference) - torch.xlogy(reference, other)).sum(-1)


def greedy_kl_picks(model, task, edit, budget):
    reference, picks = probabilities(model, task, side="reference"), []

    def loss(layer):
        return kl(reference, probabilities(model, task, edit.at(*picks, layer))).mean()

    for _ in range(budget):
        picks.append(min((layer for layer in edit.layers if layer not in picks), key=loss))
    return picks


def greedy(model, text, steps, *edits):
    prompt, generated = tokens(model, text), []
    while len(generated) < steps and generated[-1:] != [model.tokenizer.eos_token_id]:
        generated.append(int(forward(model, prompt, generated, *edits)[0][-1].argmax()))
    return tuple(generated)


def assert_close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance, check_dtype=False)
