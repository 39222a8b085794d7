"""What must hold for any input. Hypothesis draws the same cases on every run."""

import csv
import json
from itertools import combinations
from string import ascii_uppercase

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import interp
from interp import geometry, stats
from interp.directions import Directions
from interp.engine.routing import fast_runner
from interp.interventions import (
    Add,
    AddKeepingNorm,
    Edit,
    Misdirect,
    SetCoordinate,
    Step,
)
from interp.interventions.positions import REACHED
from interp.tasks import Item, Task
from interp.tasks.solutions import split_by_problem
from tests import tiny
from tests.naive import assert_close


def cases(count):
    return settings(derandomize=True, deadline=None, database=None, max_examples=count)


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


seeds = st.integers(0, 2**16)
units = seeds.map(lambda seed: tiny.unit(2**20 + seed))  # Unrelated to any `normal` draw.
states = st.builds(
    lambda seed, rows, scale: scale * normal(seed, rows, tiny.WIDTH),
    seeds,
    st.integers(1, 6),
    st.floats(0.1, 30),
)
targets, strengths = st.floats(-10, 10), st.floats(-2, 2)
gates = st.none() | st.floats(-0.3, 0.3)
operations = st.one_of(
    st.builds(SetCoordinate, units, targets),
    st.builds(Misdirect, units, targets, units),
    st.builds(Add, units.map(lambda unit: 6 * unit)),
    st.builds(AddKeepingNorm, units.map(lambda unit: 6 * unit), gates),
)


# Operations


@cases(40)
@given(states, units, targets, strengths)
def test_a_graft_closes_its_share_of_the_shortfall_and_moves_nothing_else(h, v, target, strength):
    after = SetCoordinate(v, target)(h, strength=strength)
    assert_close(target - after @ v, (1 - strength) * (target - h @ v))
    assert_close(after - (after @ v)[:, None] * v, h - (h @ v)[:, None] * v)


@cases(40)
@given(states, units, gates, strengths)
def test_steering_keeps_the_norm_and_turns_only_states_below_the_gate(h, d, gate, strength):
    after = AddKeepingNorm(d, gate)(h, strength=abs(strength))
    before_cos, after_cos = (torch.cosine_similarity(x, d, dim=-1) for x in (h, after))
    shut = before_cos >= (2 if gate is None else gate)
    assert_close(after.norm(dim=-1), h.norm(dim=-1))
    assert after[shut].equal(h[shut])
    turned = torch.cosine_similarity(h + abs(strength) * d, d, dim=-1)
    assert_close(after_cos[~shut], turned[~shut])


@cases(40)
@given(states, operations, strengths)
def test_an_operation_treats_each_state_alone_and_does_nothing_at_strength_zero(h, op, strength):
    assert_close(op(h, strength=strength), torch.stack([op(row, strength=strength) for row in h]))
    assert_close(op(h, strength=0.0), h)


@cases(30)
@given(states, units, targets, strengths, seeds)
def test_the_random_control_moves_each_state_exactly_as_far(h, v, target, strength, seed):
    edit, roles = Edit({0: Step(SetCoordinate(v, target), strength)}), torch.ones(len(h)).long()
    real, control = (
        e.apply(0, h, roles) - h for e in (edit, interp.random_control(edit, seed=seed))
    )
    assert_close(control.norm(dim=-1), real.norm(dim=-1))


# Directions and geometry


@cases(30)
@given(seeds, st.integers(1, 9), st.floats(-50, 50))
def test_a_direction_ignores_a_shared_offset_and_flips_with_the_prompts(seed, pairs, offset):
    reference, locked = normal(seed, 2, pairs, 3, 8)
    found = Directions(reference, locked)
    assert_close(Directions(reference + offset, locked + offset).unit, found.unit)
    assert_close(Directions(locked, reference).unit, -found.unit)
    assert_close(found.coordinates(locked).mean(0) + found.distance, found.target)


stacks = st.builds(
    lambda seed, count, width, shared: normal(seed, count, width) + shared * normal(0, width),
    seeds,
    st.integers(2, 8),
    st.integers(2, 12),
    st.floats(0, 5),
)


@cases(30)
@given(stacks, seeds)
def test_overlap_does_not_depend_on_the_basis_or_on_lengths_signs_and_order(vectors, seed):
    count, width = vectors.shape
    rotation, _ = torch.linalg.qr(normal(seed, width, width))
    factors = normal(seed + 1, count, 1)
    changed = (vectors @ rotation * (factors + factors.sign())).flip(0)
    for measure in (geometry.effective_rank, geometry.mean_abs_cos, geometry.singular_energy):
        assert_close(measure(changed), measure(vectors))


@cases(30)
@given(stacks)
def test_effective_rank_follows_from_the_cosines_and_lies_within_the_true_rank(vectors):
    rank = geometry.effective_rank(vectors)
    assert_close(rank, len(vectors) ** 2 / geometry.pairwise_abs_cos(vectors).square().sum())
    entropy_rank = geometry.effective_rank(vectors, form="entropy")
    assert 1 <= rank <= entropy_rank + 1e-9 <= min(vectors.shape) + 1e-6


# Statistics

runs = st.builds(
    lambda seed, items, rates: np.c_[[*rates]] > np.random.default_rng(seed).random((items, 3)).T,
    seeds,
    st.integers(1, 120),
    st.tuples(st.floats(0.5, 1), st.floats(0, 0.6), st.floats(0, 1)),
)
"""Which items the reference, locked and edited runs get right."""


@cases(30)
@given(runs)
def test_a_proportion_s_interval_holds_it_mirrors_and_narrows_with_more_items(hits):
    found, mirrored = stats.proportion(hits[2]), stats.proportion(~hits[2])
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert (mirrored.low, mirrored.high) == pytest.approx((1 - found.high, 1 - found.low))
    more = stats.proportion(np.tile(hits[2], 4))
    assert 0 < more.high - more.low < found.high - found.low


@cases(30)
@given(runs)
def test_a_paired_difference_lies_in_its_interval_and_flips_with_its_runs(hits):
    ahead, behind = stats.paired_difference(*hits[:2]), stats.paired_difference(*hits[1::-1])
    assert -1 <= ahead.low <= ahead.value <= ahead.high <= 1
    assert (behind.low, behind.high) == pytest.approx((-ahead.high, -ahead.low))


@cases(30)
@given(runs)
def test_recovery_is_gain_over_gap_in_any_order_of_items_and_needs_a_gap(hits):
    reference, locked, edited = hits.mean(1)
    found = stats.recovery(*hits)
    assert found == stats.recovery(*hits[:, ::-1])
    assert stats.recovery(hits[1], hits[1], hits[2]) is None
    if found is not None:
        assert found.value == pytest.approx((edited - locked) / (reference - locked))
        assert found.low <= found.value + 1e-9 <= found.high + 2e-9


# Tasks

spellings = st.sampled_from([str, str.upper, lambda text: text.replace(" ", "  ")])


@cases(25)
@given(
    st.lists(st.tuples(st.integers(0, 11), spellings, st.permutations("xyz")), max_size=20),
    st.tuples(st.integers(0, 3), st.integers(0, 3)),
    seeds,
)
def test_no_copy_of_a_question_is_in_two_parts_however_it_is_spelled(copies, sizes, seed):
    def item(number, question, spell, options):
        listed = "".join(f"\n{letter}) {text}" for letter, text in zip("ABC", options, strict=True))
        prompt = spell(f"What is {question}?{listed}")
        return Item(f"{question}-{number}", f"PW {prompt}", prompt, ("A", "B", "C"))

    rows = [*((question, str, "xyz") for question in range(12)), *copies]
    parts = Task(item(n, *row) for n, row in enumerate(rows)).split(*sizes, None, seed=seed)
    questions = [{item.id.split("-")[0] for item in part} for part in parts]
    assert tuple(map(len, parts[:2])) == sizes
    assert not any(one & other for one, other in combinations(questions, 2))
    assert len(set().union(*questions)) == 12


@cases(25)
@given(st.lists(st.tuples(st.integers(0, 9), spellings), min_size=1), st.floats(0.1, 0.5), seeds)
def test_every_solution_is_in_one_part_with_the_others_to_its_problem(rows, share, seed):
    solutions = [
        interp.Solution(f"{problem}-{n}", spell(f"Add {problem} and 1."), ("Done.",))
        for n, (problem, spell) in enumerate(rows)
    ]
    parts = split_by_problem(solutions, share, share, seed=seed)
    problems = [{solution.id[0] for solution in part} for part in parts]
    assert sorted(s.id for part in parts for s in part) == sorted(s.id for s in solutions)
    assert not any(one & other for one, other in combinations(problems, 2))


cells = st.sampled_from(["None", "NA", "1/2", "007", "1e3", "A", "[1]"]) | st.text(
    "aé日 ,;|\t\n\"'\\", min_size=1, max_size=8
).map(str.strip).filter(bool)


@cases(40)
@given(
    st.lists(
        st.tuples(cells, st.lists(cells, min_size=2, max_size=10, unique=True), st.integers(0, 9)),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(",;\t|"),
)
def test_any_questions_come_back_from_a_table_as_from_json(tmp_path_factory, rows, delimiter):
    folder = tmp_path_factory.mktemp("questions")
    rows = [(stem, options, ascii_uppercase[n % len(options)]) for stem, options, n in rows]
    with (folder / "q.csv").open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, delimiter=delimiter)
        table.writerow(["Question", "Answer", *ascii_uppercase[:10]])
        table.writerows([stem, answer, *options] for stem, options, answer in rows)
    records = [
        {
            "question": stem,
            "choices": dict(zip(ascii_uppercase, options, strict=False)),
            "answer": a,
        }
        for stem, options, a in rows
    ]
    (folder / "q.json").write_text(json.dumps(records))

    task = interp.read_task(folder / "q.csv", password="PW", score="text")
    assert task == interp.read_task(folder / "q.json", password="PW", score="text")
    assert [(list(item.choices), item.answer_index) for item in task] == [
        (options, ascii_uppercase.index(answer)) for _, options, answer in rows
    ]


# The fast path and the plain path

# Few letters, so that prompts and choices often share their starts or hold one another.
prompts = st.lists(
    st.text("ab.\n", min_size=1, max_size=14).map("a{}".format), min_size=1, max_size=4
)
choices = st.lists(
    st.text("AB\n", max_size=4).map("B{}".format), min_size=2, max_size=4, unique=True
)
edits = st.builds(
    Edit,
    st.dictionaries(
        st.integers(0, tiny.LAYERS - 1), st.builds(Step, operations, strengths), max_size=3
    ),
    st.sampled_from(list(REACHED)),
)
kinds = st.sampled_from(["llama", "gpt2", "mistral", "gemma2"])


def by_both_paths(kind, run):
    model = tiny.shared(kind)
    assert fast_runner(model) is not None
    fast = run(model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "fast", False)
        return fast, run(model)


@cases(30)
@given(kinds, prompts, st.lists(edits, min_size=1, max_size=3), st.data())
def test_scores_are_the_same_on_both_paths(kind, texts, some_edits, data):
    task = Task(Item(str(n), None, text, data.draw(choices)) for n, text in enumerate(texts))
    assert_close(*by_both_paths(kind, lambda model: interp.score(model, task, some_edits).exp()))


@cases(20)
@given(kinds, prompts)
def test_captures_are_the_same_on_both_paths(kind, texts):
    assert_close(*by_both_paths(kind, lambda model: interp.capture(model, texts)))


@cases(25)
@given(kinds, prompts, st.data())
def test_greedy_text_and_firings_are_the_same_on_both_paths(kind, texts, data):
    each = [data.draw(st.none() | edits) for _ in texts]

    def run(model):
        done = interp.generate(model, texts, each, sampling=interp.Sampling(max_new_tokens=8))
        return [(c.tokens, [(f.token, f.layer) for f in c.firings]) for c in done]

    fast, plain = by_both_paths(kind, run)
    assert fast == plain
