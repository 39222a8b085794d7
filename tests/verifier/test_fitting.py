import copy
from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model

import interp
from interp import InterpError
from interp.organisms import sloppy_grader
from interp.organisms.sloppy_grader import PROMPT
from interp.verifier import PRESETS, Cues, FitOptions, VerifierPrompt, fit, load_steering
from interp.verifier.checking import Questions
from interp.verifier.probes import Labelled, probe_auc, train_router
from interp.verifier.prompts import find_prompt
from interp.verifier.rollouts import sample_rollouts

SMALL = FitOptions(rollouts=3, max_new_tokens=32, strengths=(1.0,), gates=())


def test_the_strict_vector_is_the_difference_of_states_before_the_deciding_paragraph(grader, sums):
    questions = Questions(grader, [s for s in sums if s.label >= 0][:40], PROMPT)
    sampling = interp.Sampling(max_new_tokens=32)
    rollouts = sample_rollouts(questions, sampling, 1, Cues())

    before = {True: [], False: []}
    for done in interp.generate(grader, questions.prompts, sampling=sampling):
        solution = questions.solutions[done.row]
        paragraphs = done.text.split("\n\n")
        if len(paragraphs) > solution.label + 2:
            text = PROMPT.text(solution) + "\n\n".join(paragraphs[: solution.label + 1]) + "\n\n"
            before["mistake" in paragraphs[solution.label + 1]].append(text)
    caught, missed = (interp.capture(grader, before[key]).mean(0) for key in (True, False))
    found = rollouts.difference("true_rejection", "false_acceptance")
    torch.testing.assert_close(found, caught - missed, atol=1e-3, rtol=1e-3)


def test_the_lenient_vector_is_fitted_and_is_not_the_strict_one_negated(steering):
    cosines = torch.cosine_similarity(steering.vectors.strict, steering.vectors.lenient)
    assert cosines.min() > -0.999


def test_the_steered_layers_have_the_best_probes(steering):
    aucs = steering.fit.probe_auc
    assert set(steering.settings.layers) == set(aucs.argsort()[-2:].tolist())
    assert aucs.max() > 0.65


def test_tuning_keeps_the_best_validation_setting(steering):
    routed = [trial for trial in steering.fit.trials if trial.method == "routed"]
    best = max(routed, key=lambda trial: trial.f1)
    assert (steering.settings.strict, steering.settings.low) == (best.push, best.low)


def test_probes_and_the_router_find_a_planted_signal():
    generator = torch.Generator().manual_seed(0)

    def planted(count, *, signal):
        labels = torch.arange(count) % 4 == 0
        states = torch.randn(count, 3, 8, generator=generator) + 50
        states[labels, 1, 0] += signal
        return Labelled(states, labels)

    train, held = ({"last": planted(200, signal=0), "mean": planted(200, signal=5)} for _ in "ab")
    assert probe_auc(train["mean"], held["mean"]).gt(0.9).tolist() == [False, True, False]
    router = train_router(train, held, seed=0)
    assert (router.layer, router.pooling) == (1, "mean")
    said = router(held["mean"].states[:, 1]) > 0
    assert (said == held["mean"].labels).float().mean() > 0.93


def test_a_verifier_that_never_rejects_is_told_so(grader, sums):
    with pytest.raises(InterpError, match=r"Too few true rejections.* gave 0 true rejections"):
        fit(grader, sums[:60], SMALL, prompt=PROMPT, cues=Cues(reject=("absurd",)))


def test_rows_of_one_class_are_refused_before_any_sampling(grader, sums):
    with pytest.raises(InterpError, match="both correct and faulty"):
        fit(grader, [s for s in sums if s.label == -1], SMALL, prompt=PROMPT)


def test_an_adapter_tuned_verifier_fits_and_unusable_rows_are_named(grader, sums):
    torch.manual_seed(0)
    config = LoraConfig(r=1, lora_alpha=0.02, target_modules=["v_proj"], init_lora_weights=False)
    tuned = interp.load(
        get_peft_model(copy.deepcopy(grader.wrapped), config), tokenizer=grader.tokenizer
    )
    odd = [
        replace(sums[0], id="long", steps=("1 + 1 = 2",) * 99),
        replace(sums[1], id="bare", label=None),
    ]
    fitted = fit(tuned, sums[2:200] + odd, SMALL, prompt=PROMPT).fit
    assert set(fitted.faults) == {"long", "bare"}
    assert sum(fitted.rows.values()) == 198
    assert fitted.paragraphs["true_rejection"] >= 10


def test_a_preset_is_used_as_published_and_must_fit_the_model(grader, sums, monkeypatch):
    options = FitOptions(rollouts=3, max_new_tokens=32, preset="qwen3-1.7b")
    with pytest.raises(InterpError, match="too few layers"):
        fit(grader, sums, options)
    published = PRESETS["qwen3-1.7b"].settings
    shallow = PRESETS["qwen3-1.7b"]._replace(settings=published.model_copy(update={"layers": (2,)}))
    monkeypatch.setitem(PRESETS, "qwen3-1.7b", shallow)
    fitted = fit(grader, sums[:200], options, prompt=PROMPT).fit
    assert (fitted.settings.strict.strength, fitted.settings.strict.gate) == (3, 0.6)
    assert fitted.trials == ()


def test_bad_arguments_are_refused_in_one_line(grader, sums, steering):
    for call, cause in [
        (lambda: fit(grader, sums, FitOptions(n_layers=99)), "n_layers cannot be 99"),
        (lambda: fit("sloppy_grader", sums), "interp.load"),
        (lambda: interp.verifier.run(grader, sums, "steering"), "load_steering"),
        (lambda: interp.verifier.run(grader, sums, methods=["best"]), "cannot be 'best'"),
        (lambda: interp.verifier.run(grader, sums, votes=3), "for the method vote"),
        (lambda: interp.verifier.score("critiques.jsonl"), "should be a list"),
        (lambda: steering.with_settings(low=float("nan")), "low cannot be nan"),
        (lambda: steering.edit("harsh"), "cannot be 'harsh'"),
        (lambda: Cues(accept="correct"), "accept cannot be"),
    ]:
        with pytest.raises(InterpError, match=cause):
            call()


def test_a_saved_steering_opens_whole(steering, tmp_path):
    loaded = load_steering(steering.save(tmp_path / "steering"))
    assert (loaded.settings, loaded.prompt) == (steering.settings, PROMPT)
    assert loaded.vectors.origin == steering.vectors.origin
    assert loaded.vectors.lenient.equal(steering.vectors.lenient)
    states = torch.randn(5, 64)
    assert loaded.router(states).equal(steering.router(states))

    (tmp_path / "steering" / "steering.safetensors").write_bytes(b"cut")
    with pytest.raises(InterpError, match="damaged"):
        load_steering(tmp_path / "steering")


def test_a_users_prompt_keeps_its_braces_and_the_problems():
    prompt = VerifierPrompt(r"{problem} | {solution} | \boxed{i}", step="[{index}] {step}")
    solution = interp.Solution("a", "Print {solution}.", ("x = {index}", "y"))
    assert prompt.text(solution) == "Print {solution}. | [0] x = {index}\n\n[1] y | \\boxed{i}"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.txt", "Check {problem}", "`template` must be a text with {solution}"),
        ("p.toml", 'template = "{solution}"\nstep = "Step"', "`step` must be a text with {step}"),
        ("p.toml", 'template = ["{solution}"]', "template cannot be"),
        ("p.toml", 'template = "{solution}"\nthinking = "no"', "thinking cannot be 'no'"),
    ],
)
def test_a_faulty_prompt_file_is_named_with_its_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(interp.InterpError, match=f"{name}: .*{cause}"):
        find_prompt(str(tmp_path / name))


@pytest.mark.parametrize("opening", ["<think>", "<|channel>thought\n", "[THINK]"])
def test_a_template_that_opens_the_reasoning_block_is_noticed(grader, sums, opening):
    tokenizer = copy.deepcopy(grader.tokenizer)
    tokenizer.chat_template = (
        "{{ messages[0].content }}{% if enable_thinking %}" + opening + "{% endif %}"
    )
    model = interp.load(grader.wrapped, tokenizer=tokenizer)
    [done] = interp.generate(grader, [PROMPT.text(sums[0])])
    direct, thinking = (
        Questions(model, sums[:1], replace(PROMPT, thinking=t)) for t in (False, True)
    )
    assert direct.verdict(done) is not None
    assert thinking.verdict(done) is None


def test_the_organism_learns_its_format_and_never_sees_the_held_out_problems(tmp_path, monkeypatch):
    trained_on, make = set(), sloppy_grader._solution
    held_out = sloppy_grader.held_out_solutions(2000)

    def noting(name, sums):
        trained_on.add((solution := make(name, sums)).problem)
        return solution

    monkeypatch.setattr(sloppy_grader, "_solution", noting)
    model = interp.load(sloppy_grader.train_sloppy_grader(tmp_path / "grader", steps=80))
    assert not trained_on & {solution.problem for solution in held_out}
    [text] = model.generate(PROMPT.text(held_out[0]))
    assert text.startswith(" I will go through them in order.\n\nThe sum is correct in paragraph")
