from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import interp
from interp.directions import Origin
from interp.engine import Scorer, attention, calls, encode, routing, score, scoring
from interp.engine.choices import group_items
from interp.errors import InterpError
from interp.interventions import Add, AddKeepingNorm, Edit, Step, random_control
from interp.tasks import Item, Task
from tests import naive, tiny
from tests.naive import assert_close

RULES = ("all", "after_first", "decision", "generated", "boundary")


def assert_matches_naive(model, task, edits):
    expected = torch.stack([naive.probabilities(model, task, edit) for edit in edits])
    assert_close(score(model, task, edits).exp(), expected)
    return expected


def all_differ(runs):
    return torch.pdist(runs.flatten(1)).min() > 1e-3


def told_apart(runs, kind):
    """The runs under no edit and `RULES`. Two of the models soon forget their first token."""
    return runs[[0, 1, 3, 4, 5]] if kind in ("mistral", "mamba") else runs


def task_of(*prompts, choices=("A", "B", "C")):
    return Task(Item(str(n), None, prompt, choices) for n, prompt in enumerate(prompts))


@pytest.mark.parametrize("kind", tiny.FAST)
def test_letter_scores_on_the_fast_path_are_the_naive_loop_s(kind, only_fast):
    edits = [Edit({}), tiny.edit(0, 2), tiny.edit(3), tiny.edit(0, 2, positions="decision")]
    assert all_differ(assert_matches_naive(only_fast(tiny.shared(kind)), tiny.task(4), edits))


@pytest.mark.parametrize("kind", tiny.FAST)
def test_text_scores_on_the_fast_path_are_the_naive_loop_s_under_every_rule(kind, only_fast):
    edits = [Edit({}), *(tiny.edit(1, 3, positions=rule) for rule in RULES)]
    model, task = only_fast(tiny.shared(kind)), tiny.task(2, tiny.TEXTS)
    assert all_differ(told_apart(assert_matches_naive(model, task, edits), kind))


def test_the_sliding_window_matters_to_these_prompts():
    unbounded = tiny.model("mistral", sliding_window=None)
    assert all_differ(
        torch.cat([score(m, tiny.task()).exp() for m in (tiny.shared("mistral"), unbounded)])
    )


def test_a_sliding_window_holds_beyond_the_length_first_asked_for(only_fast):
    model = only_fast(tiny.model("gemma3_text", max_position_embeddings=512))
    assert_matches_naive(model, task_of("abcdefg" * 50), [tiny.edit(1, positions="decision")])


@pytest.mark.parametrize("kind", ["llama", "gpt2", *tiny.PLAIN])
def test_scores_on_the_plain_path_are_the_naive_loop_s(kind, monkeypatch):
    model = tiny.shared(kind)
    monkeypatch.setattr(model, "fast", kind in tiny.PLAIN)
    edits = [Edit({}), *(tiny.edit(1, 3, positions=rule) for rule in RULES)]
    assert all_differ(
        told_apart(assert_matches_naive(model, tiny.task(2, tiny.TEXTS), edits), kind)
    )
    assert_matches_naive(model, tiny.task(3), edits[1:4])


def test_every_kind_of_operation_is_scored_right(llama, only_fast):
    push = 10 * tiny.unit(5)
    edits = [Edit({1: Step(op, 0.7)}) for op in (Add(push), AddKeepingNorm(push, 0.0))]
    edits.append(random_control(tiny.edit(1)))
    assert all_differ(assert_matches_naive(only_fast(llama), tiny.task(3), edits))


@pytest.mark.parametrize(
    "prompts",
    [("Is it", "Is it so", "Is it A", "Is it"), ("<s>",), ("<s>", "<s>x")],
    ids=["prefixes and twins", "no context at all", "one row without context"],
)
@pytest.mark.parametrize("choices", [("A", "B"), ("so", "so on", "A")])
def test_prompts_that_overlap_or_are_one_token_long_are_scored_right(prompts, choices, only_fast):
    model = only_fast(tiny.model(tokenizer=tiny.byte_level(bos=False)))
    edits = [tiny.edit(0, 2, positions=rule) for rule in RULES[:4]]
    assert_matches_naive(model, task_of(*prompts, choices=choices), edits)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("budget", [1, 25])
def test_scores_do_not_depend_on_the_token_budget(llama, monkeypatch, budget, fast):
    task, edits = (
        tiny.task(6, tiny.LETTERS + tiny.TEXTS),
        [tiny.edit(1, positions=r) for r in RULES],
    )
    expected = score(llama, task, edits)
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", budget)
    monkeypatch.setattr(calls, "EDITS_AT_ONCE", 3)
    monkeypatch.setattr(llama, "fast", fast)
    assert len(list(group_items(llama, encode(llama, task, "locked")))) > 2
    assert_close(score(llama, task, edits), expected)


def test_on_a_cpu_attention_skips_most_of_the_keys_that_are_padding(llama, only_fast, monkeypatch):
    task, shapes = task_of("x" * 120, *(f"{n} why so, and when?" for n in range(20))), []
    kernel = attention.scaled_dot_product_attention

    def watched(query, key, *others, **options):
        shapes.append((len(key), key.shape[2]))
        return kernel(query, key, *others, **options)

    only_fast(llama)
    monkeypatch.setattr(attention, "scaled_dot_product_attention", watched)
    assert_matches_naive(llama, task, [Edit({})])
    rows, keys = torch.tensor(shapes).T
    assert rows @ keys < 0.6 * rows.sum() * keys.max()
    assert llama.wrapped.config._attn_implementation == "sdpa"


def test_no_call_of_a_block_goes_far_beyond_the_token_budget(llama, monkeypatch, tokens_through):
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", 100)
    counts = tokens_through(llama, 2)
    score(llama, tiny.task(40), [tiny.edit(n) for n in range(3)])
    assert max(counts) < 150 < sum(counts) / 5


def test_kept_memory_is_bounded_and_changes_only_the_work(llama, monkeypatch, tokens_through):
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", 60)
    items, edit = encode(llama, tiny.task(16), "locked"), tiny.edit()
    counts, results, work = tokens_through(llama, 0), [], []
    for limit in (0, 60_000, 2**30):
        monkeypatch.setattr(scoring, "KEPT_BYTES", limit)
        scorer = Scorer(llama, items, keep_from=1)
        scorer.sweep([edit.at(n) for n in (1, 2, 3)])
        counts.clear()
        results.append(scorer.sweep([edit.at(1, n) for n in (2, 3)]))
        work.append(sum(counts))
        assert sum(each.batch.nbytes for each in scorer._kept.values()) <= limit
    assert work[0] > work[1] > work[2] == 0
    assert_close(results[0], results[2])
    assert_close(results[1], results[2])


def test_a_kept_state_holds_no_memory_that_is_not_counted(llama):
    scorer = Scorer(llama, encode(llama, tiny.task(4), "locked"), keep_from=0)
    for rule in ("all", "decision"):
        edit = tiny.edit(positions=rule)
        scorer.sweep([edit.at(0, n) for n in (1, 2, 3)])
    [batch] = (reader.batch for reader in scorer._kept.values())
    kept = [
        state
        for part in (batch._whole, batch._tails[None])
        for _, state in part.trunk.outputs.values()
    ]
    kept += [half for pair in batch._keys.values() for half in pair]
    assert len(kept) > 2 * tiny.LAYERS
    assert all(tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in kept)


def test_a_later_sweep_from_the_decision_token_runs_no_context_again(llama, tokens_through):
    edit = tiny.edit(positions="decision")
    scorer = Scorer(llama, encode(llama, tiny.task(5), "locked"), keep_from=0)
    scorer.sweep([edit.at()])
    counts = tokens_through(llama, 3)
    scorer.sweep([edit.at(n) for n in range(3)])
    assert counts == [3 * 5]


FAMILIES = {rule: tiny.edit(positions=rule) for rule in RULES[:4]}
FAMILIES["same steps"] = Edit(FAMILIES["all"].steps, "decision")
SHORT = tiny.task(3, (("A", "B"), ("ab", "C")))


@cache
def expected_for(family, layers, strength):
    edit = FAMILIES[family].at(*layers).scaled(strength, layers=layers[-1:])
    return edit, naive.probabilities(tiny.shared("gemma3_text"), SHORT, edit)


some_layers = st.sets(st.integers(0, tiny.LAYERS - 1), max_size=3).map(sorted).map(tuple)
some_edit = st.tuples(st.sampled_from(list(FAMILIES)), some_layers, st.sampled_from([1.0, 0.5]))
# Like a round of a search: edits that branch off one trunk, which the scorer then keeps.
branching = st.builds(
    lambda family, trunk: [(family, tuple(sorted({*trunk, n})), 1.0) for n in range(tiny.LAYERS)],
    st.sampled_from(list(FAMILIES)),
    some_layers,
)
some_sweep = st.tuples(st.lists(some_edit, min_size=1, max_size=4) | branching, st.booleans())


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(0, tiny.LAYERS), st.lists(some_sweep, min_size=2, max_size=6))
def test_any_sequence_of_sweeps_on_one_scorer_is_right(keep_from, sweeps):
    model = tiny.shared("gemma3_text")
    assert routing.fast_runner(model)
    scorer = Scorer(model, encode(model, SHORT, "locked"), keep_from=keep_from, cuts=[2])
    for described, first_stage_only in sweeps:
        edits, expected = zip(
            *(expected_for(*description) for description in described), strict=True
        )
        stage = scorer.stages[0] if first_stage_only else None
        actual = scorer.sweep(edits, stage=stage).exp()
        assert_close(actual, torch.stack(expected)[:, : 2 if first_stage_only else 3])


def test_an_active_edit_is_applied_once_and_before_the_scored_one(llama):
    outer, inner = tiny.edit(1), Edit({1: Step(Add(10 * tiny.unit(1)))}, "decision")
    task = tiny.task(3, tiny.TEXTS)
    with llama.editing(outer):
        [actual] = score(llama, task, [inner])
    assert_close(actual.exp(), naive.probabilities(llama, task, outer, inner))


@pytest.mark.parametrize("positions", RULES)
def test_strength_zero_is_the_identity(llama, positions):
    edit = tiny.edit(positions=positions)
    unedited, zero = score(llama, tiny.task(3, tiny.TEXTS), [edit.at(), edit.scaled(0.0)])
    assert_close(zero, unedited, 1e-5)


def test_bfloat16_takes_the_fast_path_and_stays_near_float32(llama, only_fast):
    half = tiny.model()
    half.wrapped.bfloat16()
    task, edits = tiny.task(3, tiny.TEXTS), [tiny.edit(1, positions=rule) for rule in RULES[:3]]
    assert_close(score(only_fast(half), task, edits).exp(), score(llama, task, edits).exp(), 0.05)


def test_an_overflow_is_an_error_and_not_a_score(llama):
    with pytest.raises(InterpError, match="NaN or overflowed"):
        score(llama, tiny.task(2), [Edit({1: Step(Add(1e30 * tiny.unit(0)), 1e30)})])


@pytest.mark.parametrize(
    ("task", "message"), [(Task([]), "no items"), (task_of("Hi"), "no reference prompt")]
)
def test_a_task_with_nothing_to_score_is_refused(llama, task, message):
    with pytest.raises(InterpError, match=message):
        score(llama, task, prompts="reference")


@pytest.mark.parametrize("how", ["editing", "hooks"])
def test_kept_work_is_set_aside_while_an_edit_or_a_hook_is_on_the_model(llama, how):
    task, outer, edit = tiny.task(3), tiny.edit(0), tiny.edit(2)
    scorer = Scorer(llama, encode(llama, task, "locked"), keep_from=1)
    before = scorer.sweep([edit])
    with llama.editing(outer) if how == "editing" else llama.hooks(fwd_hooks=outer.fwd_hooks()):
        inside = scorer.sweep([edit])
    expected = naive.probabilities(llama, task, outer, edit)
    assert_close(inside[0].exp(), expected)
    assert all_differ(torch.cat([before, inside]).exp())
    assert_close(scorer.sweep([edit]), before)


def test_edits_are_scored_in_one_prompt_format_whatever_their_order(llama, tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B,answer\nHot?,sun,ice,A\nCold?,sun,ice,B\n")
    task = interp.read_task(tmp_path / "q.csv", password="key")
    by_text, by_letter = (
        replace(tiny.edit(1), origin=Origin(scoring=scoring)) for scoring in ("text", "letter")
    )
    expected = score(llama, task.scored_by("text"), [Edit({}), by_text])
    assert_close(score(llama, task, [Edit({}), by_text]), expected)
    assert_close(score(llama, task, [by_text, Edit({})]), expected.flip(0))
    with pytest.raises(InterpError, match="by letter, and some by text"):
        score(llama, task, [by_text, by_letter])


def test_one_edit_serves_as_a_list_and_a_misspelt_argument_is_refused(llama):
    task, edit = tiny.task(2), tiny.edit(1)
    assert score(llama, task, edit).equal(score(llama, task, [edit]))
    with pytest.raises(InterpError, match="prompts cannot be 'Reference'"):
        score(llama, task, prompts="Reference")
    with pytest.raises(InterpError, match=r"interp\.load_edit"):
        score(llama, task, "edit.safetensors")
