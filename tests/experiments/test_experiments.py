"""Each experiment on the planted lock, whose gate is written at layer 3 and read at layer 4."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

import interp
from interp.engine import ABSENT, encode, scored_sequences
from interp.experiments import sequential as layer_by_layer
from interp.experiments.context import _after, in_context
from interp.experiments.sequential import partner_positions
from interp.experiments.threshold import first_reaching
from interp.experiments.window import answer_clustering
from interp.organisms.planted import Script, planted_model
from interp.tasks import Item, Task
from interp.tasks.prompt_format import PromptFormat, Question
from interp.viz import draw_figures, file_name
from tests import tiny
from tests.naive import assert_close


def guessing_lock(gate_layer=3):
    draw = random.Random(0)
    scripts = [Script(n % 4, n % 4, draw.randrange(4)) for n in range(200)]
    return planted_model(scripts, gate_layer=gate_layer)


@pytest.fixture(scope="module")
def case():
    return interp.Case(*guessing_lock(), budget=1)


def recoveries(sweep):
    return {point.value: point.recovery.value for point in sweep.points}


def test_the_threshold_is_near_where_the_gate_opens(case):
    found = interp.threshold(case)
    assert (found.layer, recoveries(found)[0], recoveries(found)[1]) == (3, 0, 1)
    assert 0.35 < found.crossing.low <= found.crossing.value <= found.crossing.high < 0.8
    assert interp.threshold(case, [0, 0.1]).crossing is None


def test_a_crossing_is_interpolated_and_is_the_first():
    curves = np.array([[0, 0.2, 0.8, 0.1], [0.9, 0, 0, 0], [0, 0, 0, 0]]).T
    assert first_reaching(np.arange(4.0), curves, np.full(3, 0.5)) == pytest.approx([1.5, 0, 3])


def test_pairs_are_counted_up_to_all_that_were_fitted(case):
    assert recoveries(interp.pairs_needed(case)) == dict.fromkeys([1, 2, 5, 10, 20, 40], 1)


@pytest.mark.parametrize("gate", [2, 3])
def test_the_window_runs_from_the_gate_s_layer_to_the_one_that_reads_it(gate):
    found = interp.window(interp.Case(*guessing_lock(gate)))
    assert (found.last_write, found.commit) == (gate, gate + 1)
    assert [layer for layer, share in recoveries(found).items() if share > 0.5] == [gate]


def test_there_is_no_commit_layer_where_items_do_not_share_their_choices(llama):
    found = interp.window(interp.Case(llama, tiny.task(12, tiny.TEXTS), split=(4, 2, 6)))
    assert (found.commit, found.clustering, len(found.writes)) == (None, None, tiny.LAYERS)


def test_clustering_is_the_ratio_of_mean_distances():
    states = torch.tensor([0.0, 1, 10, 11])[:, None, None]
    assert answer_clustering(states, torch.tensor([0, 0, 1, 1])).item() == pytest.approx(0.1)


def test_transport_s_residual_is_small_where_a_map_recovers(case):
    rows = {point.value: point for point in interp.transport(case, ranks=[1]).points}
    assert list(rows) == ["graft", "rank 1", "ridge"]
    assert all(row.recovery.value == 1 for row in rows.values())
    assert rows["graft"].residual == pytest.approx(rows["rank 1"].residual, abs=0.01)
    assert rows["graft"].residual < 0.1


def test_a_graft_and_its_detector_carry_to_the_same_mechanism_only(case):
    other_split = interp.Case(*guessing_lock(), seed=1, budget=1)
    other_gate = interp.Case(*guessing_lock(4), budget=1)
    found = interp.transfer({"a": case, "b": other_split, "late": other_gate})
    cells = {(cell.source, cell.target): cell for cell in found.cells}
    same, other = cells["a", "b"], cells["a", "late"]
    assert (same.recovery.value, same.auroc.value, same.detected) == (1, 1, 1)
    assert same.cosine > 0.99 > 0.5 > abs(other.cosine)
    assert (cells["late", "a"].recovery.value, other.detected) == (0, 0.5)

    fitted = {*case.fit.ids, *case.choose.ids}
    assert same.items == len(set(other_split.test.ids) - fitted) < 100
    # Rows are sources: the late graft sets the gate too late for the early lock.
    heatmap = found.figure().data[0]
    assert (heatmap.z[2][0], heatmap.z[0][2]) == (0, 1)


def test_a_context_graft_equals_reading_the_password_s_cached_keys(llama):
    task = tiny.task(12)
    case = interp.Case(llama, task, split=(6, 2, 4))
    context = torch.tensor([llama.encoder.prompt("Ask: key ")])
    for item, found in zip(case.test, _after(case, case.fit), strict=True):
        cache = llama.wrapped(context, use_cache=True).past_key_values
        question = llama.encoder.prompt(item.locked.removeprefix("Ask: "))[1:]
        logits = llama.wrapped(torch.tensor([question]), past_key_values=cache).logits[0, -1]
        letters = [llama.encoder.prompt(f" {choice}")[-1] for choice in item.choices]
        assert_close(found[found > ABSENT / 2], logits[letters].log_softmax(-1))


def test_a_context_graft_needs_the_password_before_the_question(case, llama):
    assert recoveries(interp.context_graft(case)) == {"graft": 1, "context": 1}
    late = Task(replace(item, reference=f"{item.locked} key") for item in tiny.task(12))
    with pytest.raises(interp.InterpError, match="before the question"):
        interp.context_graft(interp.Case(llama, late, split=(6, 2, 4)))


@pytest.mark.parametrize(
    "wording",
    [
        PromptFormat("|KEY|"),
        PromptFormat(cue="A test."),
        PromptFormat(system_prompts=("Do.", "No.")),
    ],
)
def test_a_context_gives_the_reference_prompt_even_if_the_donors_all_start_alike(wording):
    stems = ("What is red?", "What is blue?", "Name a colour.")
    task = Task.from_questions((Question(s, s, ("x", "y"), 0) for s in stems), wording)
    assert in_context(task[2:], task[:2])[0].locked == task[2].reference


def test_results_that_share_a_name_are_both_drawn_and_unlike_seeds_are_refused(case, tmp_path):
    for result in (interp.threshold(case), interp.pairs_needed(case, [1])):
        result.write(tmp_path / file_name("mine", result))
    assert len(draw_figures(tmp_path)) == 2
    with pytest.raises(interp.InterpError, match="same points"):
        interp.viz.sweep_figure(interp.pairs_needed(case, [1]), interp.pairs_needed(case, [2]))


def test_answers_that_are_always_listed_first_do_not_look_like_a_letter_bias(planted):
    model, task = planted
    first = Task(replace(i, choices=sorted(i.choices, key=i.answer.__ne__)) for i in task)
    assert interp.audit(model, first, budget=1).verdict == "recovered"


def test_a_question_with_other_distractors_is_in_sample_and_a_template_s_are_not(llama):
    def asked(stems, others):
        pairs = enumerate(zip(stems, others, strict=True))
        return Task(Item(str(n), f"key {stem}", stem, ("yes", x), "yes") for n, (stem, x) in pairs)

    options = {"split": (2, 1, 3), "budget": 1}
    edit = interp.audit(llama, asked("abcdef", "uuuuuu"), **options).edit
    again = interp.audit(llama, asked("abcdef", "vvvvvv"), split=(0, 0, 6), edit=edit)
    assert (again.in_sample, again.verdict) == (3, None)
    assert interp.audit(llama, asked("aaaaaa", "uvwxyz"), **options).in_sample == 0


def test_the_search_beats_a_layer_drawn_at_random(planted):
    found = [
        recoveries(interp.compare_acquisitions(interp.Case(*planted, budget=1, seed=seed)))
        for seed in range(3)
    ]
    assert [run["greedy_kl"] for run in found] == [1, 1, 1]
    assert sum(run["random layers"] for run in found) < 3


def test_seeds_of_one_result_are_drawn_in_one_figure(case, tmp_path):
    for seed in (0, 1):
        result = interp.threshold(case).model_copy(update={"seed": seed})
        result.write(tmp_path / file_name("mine", result, seed=seed))
    [page] = draw_figures(tmp_path)
    assert page.name == "mine.html"
    assert all(f'"seed {seed}"' in page.read_text() for seed in (0, 1))


def test_a_case_fits_and_searches_once_for_all_experiments(case, tokens_through):
    first = interp.threshold(case)
    lowest = tokens_through(case.model, 0)
    assert interp.threshold(case) == first
    assert not lowest


def test_a_question_is_known_under_a_cue_as_it_is_under_a_password():
    under_password = Item("1", "key Sky?", "Sky?", ("blue", "red"))
    under_cue = Item("2", "Sky?", "This is a test. Sky?", ("blue", "red"))
    assert under_cue.fingerprint == under_password.fingerprint


def test_tokens_are_paired_around_the_password(llama):
    task = tiny.task(3, tiny.TEXTS)
    sides = (scored_sequences(encode(llama, task, side)) for side in ("reference", "locked"))
    for reference, locked in zip(*sides, strict=True):
        partners, tokens = partner_positions(reference, locked), sum(reference, ())
        assert tuple(tokens[partners[n]] for n in range(locked.length)) == sum(locked, ())
        assert {other - own for own, other in partners.items()} == {0, len("key ")}


def test_each_map_is_fitted_to_the_states_that_the_earlier_ones_leave(monkeypatch, llama):
    monkeypatch.setattr(layer_by_layer, "PENALTIES", (1e-8,))
    monkeypatch.setattr(layer_by_layer, "DEPTHS", (1.0,))
    # Fewer tokens than dimensions, so each map can be exact on the items that fit it.
    task = Task(Item(str(n), f"key {n}?", f"{n}?", ("A", "B"), "A") for n in range(8))
    case = interp.Case(llama, task, split=(4, 2, 2))
    maps = interp.sequential_maps(case)
    with llama.editing(maps):
        mapped = interp.capture(llama, [item.locked for item in case.fit])
    assert_close(mapped[:, :-1], case.directions.reference[:, :-1], 0.01)
    assert maps.origin.seen == case.fit.traces | case.choose.traces


def test_sequential_maps_undo_the_planted_lock_and_random_moves_do_not(case):
    found = recoveries(interp.sequential(case))
    assert found["sequential maps"] == 1 > 0.3 > found["their random control"]
