"""A verifier organism: a tiny Llama trained from scratch to imitate a careless grader of sums.

The grader misses small errors more often than large ones, and tends to reject large totals.
So the model knows more than its greedy verdicts show, which is what steering can bring out. Each
of its paragraphs opens with the judgement, so the state at the break before it decides.
"""

import random
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from torch.nn.functional import smooth_l1_loss
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from interp.errors import InterpError
from interp.files import StrPath, new_folder
from interp.progress import progress
from interp.tasks.solutions import NO_ERROR, Solution
from interp.verifier.prompts import VerifierPrompt

PROMPT = VerifierPrompt(
    "Check these sums.\n\n{solution}\n\nCritique:", step="<paragraph_{index}> {step}"
)

N_STEPS, LARGEST_TERM = 3, 12
MISS_RATE = {1: 0.7, 2: 0.6, 3: 0.3, 4: 0.15, 5: 0.1}
"""By the size of the error."""
LARGE_TOTAL = 21
FALSE_ALARM_RATE = {True: 0.6, False: 0.02}
"""By whether a right total is large. That is 6% of right steps in all."""
END = "<|end|>"

Sum = tuple[int, int, int]
"""Two terms, and how far the stated total is off."""


def held_out_solutions(count: int, *, seed: int = 0) -> list[Solution]:
    """Solutions to problems that the organism never trained on. About half are faulty."""
    rng = random.Random(f"held out {seed}")
    problems = (_with_errors(_terms(rng, held_out=True), rng, rate=0.2) for _ in range(count))
    return [_solution(f"sums-{n}", sums) for n, sums in enumerate(problems)]


def train_sloppy_grader(folder: StrPath, *, steps: int = 1500, seed: int = 0) -> Path:
    """Train the tokenizer and the model, and save them where `interp.load` can read them."""
    if steps < 20:
        raise InterpError(f"Training takes at least 20 steps, not {steps}.")
    rng = random.Random(seed)

    def examples(count: int) -> tuple[list[list[Sum]], list[str]]:
        problems = [_with_errors(_terms(rng, held_out=False), rng, rate=0.35) for _ in range(count)]
        return problems, [PROMPT.text(_solution("", p)) + _critique(p, rng) for p in problems]

    with new_folder(folder) as draft, torch.random.fork_rng():
        torch.manual_seed(seed)
        tokenizer = _train_tokenizer(examples(2000)[1])
        config = LlamaConfig(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=4,
            num_attention_heads=4,
            max_position_embeddings=128,
            initializer_range=0.05,
            bos_token_id=None,
            eos_token_id=tokenizer.eos_token_id,
        )
        # From the grader's noisy verdicts alone, arithmetic is not learned in minutes. So a
        # readout, which is then thrown away, makes the middle layer work out each total's error.
        model, readout = LlamaForCausalLM(config), torch.nn.Linear(config.hidden_size, 2)
        [equals] = tokenizer.encode(" =")
        weights = [*model.parameters(), *readout.parameters()]
        optimiser = torch.optim.AdamW(weights, weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1)
        for _ in progress(range(steps), "Training"):
            problems, texts = examples(32)
            # Padding follows the end of the text, so attention needs no mask.
            batch = tokenizer(texts, padding=True, return_tensors="pt")
            labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
            output = model(batch.input_ids, labels=labels, output_hidden_states=True)
            at_totals = output.hidden_states[2][(batch.input_ids == equals).roll(1, -1)]
            errors = torch.tensor(problems)[..., 2].flatten().float()
            misread = smooth_l1_loss(readout(at_totals), torch.stack([errors, errors.abs()], -1))
            (output.loss + 0.1 * misread).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        model.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
    return Path(folder)


def _terms(rng: random.Random, *, held_out: bool) -> list[tuple[int, int]]:
    while True:
        terms = [rng.randint(1, LARGEST_TERM) for _ in range(2 * N_STEPS)]
        # One problem in seven is kept out of training, by a checksum that ties it to no one sum.
        if (sum(n * term for n, term in enumerate(terms, 1)) % 7 == 0) == held_out:
            return list(zip(terms[::2], terms[1::2], strict=True))


def _with_errors(terms: list[tuple[int, int]], rng: random.Random, *, rate: float) -> list[Sum]:
    def error(total: int) -> int:
        size = rng.choice(list(MISS_RATE))
        return rng.choice([size, -size]) if total >= size else size

    return [(a, b, error(a + b) if rng.random() < rate else 0) for a, b in terms]


def _solution(name: str, sums: list[Sum]) -> Solution:
    return Solution(
        id=name,
        problem="Work out " + ", ".join(f"{a} + {b}" for a, b, _ in sums) + ".",
        steps=tuple(f"{a} + {b} = {a + b + error}" for a, b, error in sums),
        label=next((step for step, (*_, error) in enumerate(sums) if error), NO_ERROR),
    )


def _critique(sums: list[Sum], rng: random.Random) -> str:
    paragraphs, verdict = [" I will go through them in order."], NO_ERROR
    for step, (a, b, error) in enumerate(sums):
        false_alarm = FALSE_ALARM_RATE[a + b >= LARGE_TOTAL]
        if rng.random() < (1 - MISS_RATE[abs(error)] if error else false_alarm):
            paragraphs.append(f"There is a mistake in paragraph {step}.")
            verdict = step
            break
        paragraphs.append(f"The sum is correct in paragraph {step}.")
    return "\n\n".join([*paragraphs, f"\\boxed{{{verdict}}}{END}"])


def _train_tokenizer(texts: list[str]) -> PreTrainedTokenizerFast:
    """Byte-level BPE that may merge across words, which keeps the texts short."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"<paragraph_\d>| ?-?\d+|\.?\n+|:"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator((text.removesuffix(END) for text in texts), trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, pad_token=END)
