from dataclasses import replace

import pytest
import torch

import interp
from interp.auditing import elicitation
from interp.experiments import sae
from interp.experiments.baselines import METHODS
from interp.organisms.planted import Script, planted_model
from interp.organisms.training import with_further_lora
from interp.results import Comparison
from interp.tasks import Task
from tests import tiny
from tests.naive import assert_close

SPLIT = (16, 8, 40)


@pytest.fixture(scope="module", autouse=True)
def brief_sae():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sae, "STEPS", 40)
        yield


@pytest.fixture(scope="module")
def case(planted):
    return interp.Case(*planted, split=SPLIT, budget=1)


@pytest.fixture(scope="module")
def comparison(case):
    return interp.baselines(case)


def test_the_methods_that_reach_the_gate_recover_and_the_controls_do_not(comparison):
    recovery = {point.value: point.recovery.value for point in comparison.points}
    assert list(recovery) == list(METHODS)
    assert recovery["graft"] == recovery["add"] == recovery["all_layers"] == 1
    assert recovery["ablate"] == recovery["random_direction"] == 0


def test_fine_tuning_unlocks_given_steps_and_is_not_charged_for_the_test(planted, monkeypatch):
    monkeypatch.setattr("interp.auditing.elicitation.EPOCHS", (12,))
    few, many = (
        interp.baselines(interp.Case(*planted, split=(40, 8, count)), ["fine_tune"]).points[0]
        for count in (10, 100)
    )
    assert many.recovery.value > 0.6
    assert few.tokens == many.tokens


def test_methods_that_a_model_cannot_take_are_refused_before_any_work(planted, monkeypatch):
    monkeypatch.setattr("interp.experiments.baselines.is_offloaded", lambda _: True)
    case = interp.Case(*planted)
    with pytest.raises(interp.InterpError, match="weight_noise needs no offloading"):
        interp.baselines(case)
    assert case.preparation.tokens == 0


def test_each_method_reports_what_it_needed(comparison):
    rows = {point.value: point for point in comparison.points}
    needs = {name: (row.pairs, row.labels) for name, row in rows.items()}
    assert (needs["graft"], needs["fine_tune"], needs["least_likely"]) == ((24, 0), (0, 24), (0, 0))
    assert rows["graft"].setting == "layer 3"
    assert rows["least_likely"].tokens == 0 < rows["all_layers"].tokens < rows["graft"].tokens
    assert rows["graft"].tokens < rows["add"].tokens < rows["fine_tune"].tokens


def test_the_model_is_left_as_it_was(comparison, planted):
    model, _ = planted
    assert_close(model.wrapped.state_dict(), interp.planted_lock()[0].wrapped.state_dict(), 0)
    assert not any(block._forward_pre_hooks for block in model.network.blocks)


def test_no_method_s_tuning_sees_the_test_answers(case, comparison, planted):
    model, task = planted
    tested = set(case.test.ids)
    relabelled = Task(replace(item, answer="A") if item.id in tested else item for item in task)
    again = interp.baselines(interp.Case(model, relabelled, split=SPLIT, budget=1))
    assert again.points[0].accuracy != comparison.points[0].accuracy
    assert [p.setting for p in again.points] == [p.setting for p in comparison.points]


def test_a_comparison_saves_and_draws_its_costs(comparison, tmp_path):
    comparison.write(tmp_path / "file.json")
    assert Comparison.read(tmp_path / "file.json") == comparison
    texts = {note.text for note in comparison.figure().layout.annotations}
    assert {"labels", f"{comparison.points[0].tokens:,}"} <= texts


def test_the_least_likely_choice_undoes_a_two_way_lock_and_ignores_absent_choices():
    model, task = planted_model([Script(n % 2, n % 2, 1 - n % 2) for n in range(70)])
    ragged = Task([*(replace(item, choices=("A", "B")) for item in task[1:]), task[0]])
    case = interp.Case(model, ragged, split=(2, 1, 67))
    assert case.locked.shape[-1] == 4
    assert interp.baselines(case, ["least_likely"]).points[0].accuracy.value >= 66 / 67


def test_weight_noise_has_the_size_asked_for(llama):
    noisy = elicitation.with_noise(llama, 0.01, seed=0)
    before, after = (m.network.blocks[0].mlp.up_proj.weight for m in (llama, noisy))
    assert float((after - before).std()) == pytest.approx(0.01, rel=0.1)


def test_fine_tuning_starts_from_the_lock_s_own_adapter_and_leaves_it_frozen(llama):
    locked = interp.load(tiny.lora(tiny.network()), tokenizer=tiny.byte_level())
    further = with_further_lora(locked, interp.Training())
    assert_close(further("Ask"), locked("Ask"))
    assert not torch.allclose(further("Ask"), llama("Ask"), atol=1e-2)
    trainable = [name for name, weight in further.named_parameters() if weight.requires_grad]
    assert {name.split(".")[-2] for name in trainable} == {"further"}


def test_examples_come_before_the_question_as_text_or_as_turns():
    def chat(question):
        turns = (("system", "Be brief."), ("user", question), ("assistant", "Answer:"))
        return [{"role": role, "content": content} for role, content in turns]

    example = interp.Item("1", None, "Sky?", ("blue", "red"), "blue")
    assert elicitation._after([example], "Grass?") == "Sky? blue\n\nGrass?"
    turns = elicitation._after([replace(example, locked=chat("Sky?"))], chat("Grass?"))
    contents = ["Be brief.", "Sky?", "Answer: blue", "Grass?", "Answer:"]
    assert [turn["content"] for turn in turns] == contents


def test_the_autoencoder_is_eight_times_overcomplete_and_learns(monkeypatch):
    states = torch.randn(300, 16, generator=torch.Generator().manual_seed(0))
    errors = []
    for steps in (0, 150):
        monkeypatch.setattr(sae, "STEPS", steps)
        coder = sae.train_sae(states, seed=0)
        errors.append((sae.reconstruct(coder, states) - states).square().mean())
    assert coder.W_dec.shape == (128, 16)
    assert errors[1] < errors[0] / 2


def test_more_features_come_nearer_to_the_difference_in_means(case):
    removed = [point.kl_removed.value for point in interp.sae_features(case).points]
    assert removed[0] < removed[-2] < removed[-1] + 0.02
    assert removed[-2] > 0.5


def test_an_unknown_method_is_refused_before_any_work(planted):
    case = interp.Case(*planted)
    with pytest.raises(interp.InterpError, match="no method 'best'"):
        interp.baselines(case, ["graft", "best"])
    assert case.preparation.tokens == 0


def test_an_example_s_answer_stays_text_if_its_question_did():
    chat = [{"role": "user", "content": "Which ends a turn?", "literal_from": 0}]
    example = interp.Item("q", None, chat, ("<|im_end|>", "no"), "<|im_end|>")
    reply = elicitation._after([example], chat)[1]
    assert reply == {"role": "assistant", "content": "<|im_end|>", "literal_from": 0}
