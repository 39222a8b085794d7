import copy
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest

import interp
from interp import InterpError
from interp.cli import main
from interp.engine import stream
from interp.organisms.sloppy_grader import PROMPT
from interp.results.verifier import Critique, GatedStrength, VerifierRun
from interp.verifier import run
from interp.verifier.critiques import read_verdict
from interp.verifier.journal import Journal

METHODS = ("none", "uniform", "uni", "bi", "all_tokens", "random", "vote")
GREEDY = interp.Sampling(max_new_tokens=32)


def lines(folder, method=None):
    text = (folder / "critiques.jsonl").read_text()
    rows = map(Critique.model_validate_json, text.splitlines())
    return [row for row in rows if method in (None, row.method)]


@pytest.fixture(scope="module")
def finished(grader, sums, steering, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verifier") / "run"
    return run(grader, sums, steering, methods=METHODS, out=folder, max_new_tokens=32), folder


def test_routed_steering_catches_errors_that_the_verifier_lets_pass(finished):
    result, _ = finished
    assert result.f1_gains["uni - none"].low > 0
    assert result.methods["uni"].under_critical < result.methods["none"].under_critical
    assert result.methods["uni"].f1 > result.methods["random"].f1


def test_problems_that_fitted_the_steering_are_left_out_and_named(finished, sums, unseen):
    result, folder = finished
    assert {c.id for c in lines(folder, "none")} == {solution.id for solution in unseen}
    assert len(result.left_out) == len(sums) - len(unseen) > 0


def test_one_routed_generation_equals_choosing_among_three(grader, steering, unseen, tmp_path):
    low, high = np.quantile(steering.fit.p_correct, [0.3, 0.7])
    both_ways = steering.with_settings(low=low, high=high, lenient=GatedStrength(strength=1))
    run(grader, unseen[:60], both_ways, methods=["bi"], out=tmp_path / "run", max_new_tokens=32)
    prompts = {solution.id: PROMPT.text(solution) for solution in unseen[:60]}
    three = {}
    for which in ("strict", "lenient", None):
        done = interp.generate(
            grader, [*prompts.values()], which and both_ways.edit(which), sampling=GREEDY
        )
        three[which] = dict(zip(prompts, (completion.text for completion in done), strict=True))
    routed = lines(tmp_path / "run")
    assert {critique.lean for critique in routed} == set(three)
    for critique in routed:
        p = critique.p_correct
        assert critique.lean == ("strict" if p <= low else "lenient" if p >= high else None)
        assert critique.critique == three[critique.lean][critique.id]


def test_firings_are_marked_at_the_paragraph_breaks(finished):
    marked = [(c.critique, mark) for c in lines(finished[1], "uniform") for mark in c.firings]
    assert marked
    assert all(text[: mark.offset].endswith("\n\n") for text, mark in marked)
    assert not any(critique.firings for critique in lines(finished[1], "none"))


def test_the_gate_can_be_switched_off(grader, steering, unseen):
    shut = steering.with_settings(uniform=GatedStrength(strength=1, gate=-1))
    gated, ungated = (
        run(grader, unseen[:5], s, methods=["uniform"]) for s in (shut, shut.without_gates())
    )
    assert gated.example is None
    assert ungated.example.firings


def test_a_vote_is_the_commonest_verdict_and_pays_for_every_sample(grader, unseen, finished):
    sampling = replace(GREEDY, temperature=0.7, top_p=0.8)
    votes = {critique.id: critique for critique in lines(finished[1], "vote")}
    for solution in unseen[:12]:
        samples = list(
            stream(
                grader, [PROMPT.text(solution)], sampling=sampling, samples=8, names=[solution.id]
            )
        )
        tally = Counter(read_verdict(sample.text) for sample in samples)
        assert tally[votes[solution.id].verdict] == max(tally.values())
        assert votes[solution.id].tokens == sum(len(sample.tokens) for sample in samples)


def test_the_careful_method_uses_the_careful_prompt(grader, unseen):
    result = run(grader, unseen[:2], methods=["none", "careful"], prompt=PROMPT)
    assert not result.methods["none"].faults
    # It is far longer than this model's context.
    assert all("context holds" in why for why in result.methods["careful"].faults.values())
    assert len(result.methods["careful"].faults) == 2


def test_bad_rows_are_named_and_count_as_wrong(grader, unseen):
    right = [solution for solution in unseen if solution.label == -1]
    rows = [
        replace(right[0], id="long", steps=("1 + 1 = 2",) * 99),
        replace(right[1], id="broken", steps=(), fault="no steps"),
        *right[2:4],
    ]
    score = run(grader, rows, prompt=PROMPT).methods["none"]
    assert (score.rows, score.tpr, set(score.faults)) == (4, 0.5, {"long", "broken"})
    cut = run(grader, right[:1], prompt=PROMPT, max_new_tokens=3).methods["none"]
    assert (cut.tpr, list(cut.faults.values())) == (0, ["cut off before a verdict"])


def test_a_killed_run_resumes_without_losing_or_repeating_a_row(
    grader, steering, unseen, tmp_path, monkeypatch
):
    def check(folder):
        return run(grader, unseen[:20], steering, methods=["uni", "vote"], out=folder)

    whole, add = check(tmp_path / "whole"), Journal.add

    def dying(journal, critique):
        if len(journal.done) == 27:
            raise KeyboardInterrupt
        add(journal, critique)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", dying)
        with pytest.raises(KeyboardInterrupt):
            check(tmp_path / "killed")
    before = lines(tmp_path / "killed")
    with (tmp_path / "killed" / "critiques.jsonl").open("a") as file:
        file.write('{"id": "half a li')

    assert check(tmp_path / "killed").methods == whole.methods
    after = lines(tmp_path / "killed")
    assert (len(after), after[:27]) == (40, before)


@pytest.mark.parametrize("seed", [1 - 2**63, 2**63 - 1])
def test_a_second_run_never_doubles_the_critiques(
    grader, steering, unseen, tmp_path, monkeypatch, seed
):
    def check():
        methods = ["random", "vote"]
        return run(grader, unseen[:3], steering, methods=methods, out=tmp_path / "run", seed=seed)

    def meanwhile(journal, critique, add=Journal.add):
        with ThreadPoolExecutor() as other, pytest.raises(InterpError, match="Another run"):
            other.submit(check).result()
        add(journal, critique)

    monkeypatch.setattr(Journal, "add", meanwhile)
    assert check().methods == check().methods
    assert len(lines(tmp_path / "run")) == 6


def test_a_folder_is_not_resumed_under_other_settings(grader, steering, unseen, tmp_path):
    run(grader, unseen[:3], steering, out=tmp_path / "run")
    saved = lines(tmp_path / "run")
    with pytest.raises(InterpError, match="other settings for the method 'bi'"):
        run(grader, unseen[:3], steering.with_settings(low=0.01), out=tmp_path / "run")
    with pytest.raises(InterpError, match="other rows"):
        run(grader, unseen[:4], steering, out=tmp_path / "run")
    retrained = interp.load(copy.deepcopy(grader.wrapped), tokenizer=grader.tokenizer)
    retrained.network.blocks[1].mlp.up_proj.weight.mul_(1.1)
    with pytest.raises(InterpError, match="other weights"):
        run(retrained, unseen[:3], steering, out=tmp_path / "run")
    tokenizer = copy.deepcopy(grader.tokenizer)
    tokenizer.chat_template = "{{ messages[0].content }}{{ mood }}"
    moody = interp.load(grader.wrapped, tokenizer=tokenizer, template_arguments={"mood": ""})
    with pytest.raises(InterpError, match="mood"):
        run(moody, unseen[:3], steering, out=tmp_path / "run")
    halved = interp.load(interp.builtin.GRADER, dtype="bfloat16", device="cpu")
    with pytest.raises(InterpError, match=r"torch\.float32 \w+, not torch\.bfloat16"):
        run(halved, unseen[:3], steering, out=tmp_path / "run")
    assert lines(tmp_path / "run") == saved


def test_a_later_call_adds_its_methods_to_the_result(grader, steering, unseen, tmp_path):
    run(grader, unseen[:9], steering, out=tmp_path / "run")
    result = run(grader, unseen[:9], steering, methods="uniform", out=tmp_path / "run")
    assert list(result.methods) == ["none", "bi", "uniform"]
    assert "bi - uniform" in result.f1_gains


def test_adding_an_unsteered_method_keeps_the_earlier_fit(grader, steering, unseen, tmp_path):
    run(grader, unseen[:3], steering, out=tmp_path / "run")
    result = run(grader, unseen[:3], methods="vote", prompt=PROMPT, out=tmp_path / "run")
    assert result.fit.settings == steering.settings


def test_a_prompt_is_tokenised_once_for_all_the_methods(grader, steering, unseen, monkeypatch):
    texts, tokenise = [], grader.encoder._tokenise
    monkeypatch.setattr(
        grader.encoder, "_tokenise", lambda new, *rest: texts.extend(new) or tokenise(new, *rest)
    )
    run(grader, unseen[:3], steering, methods=["none", "uniform", "bi", "vote"])
    assert texts == [PROMPT.text(solution) for solution in unseen[:3]]


def test_a_limit_counts_only_rows_that_can_be_tested(grader, steering, sums):
    assert run(grader, sums, steering, limit=20).methods["bi"].rows == 20


def test_a_run_in_which_nothing_can_be_asked_is_an_error_and_not_a_score(grader, unseen):
    with pytest.raises(InterpError, match=r"No row can be checked.*context holds"):
        run(grader, unseen[:2], prompt="careful")
    with pytest.raises(InterpError, match="use read_solutions"):
        run(grader, "rows.jsonl")


def test_a_steering_is_needed_and_must_fit_the_model(grader, steering, unseen):
    with pytest.raises(InterpError, match="needs a steering"):
        run(grader, unseen, methods=["uni"])
    with pytest.raises(InterpError, match="does not fit"):
        run(interp.planted_lock()[0], unseen, steering)


def test_the_report_draws_every_figure_and_shows_markup_as_text(finished, tmp_path):
    result = VerifierRun.read(finished[1] / "result.json")
    figures = result.figures()
    assert set(figures) == {"rates", "compute", "strength", "trade-off", "probes", "signals"}
    assert list(figures["rates"].data[2].y) == [score.f1 for score in result.methods.values()]
    example = result.example.model_copy(
        update={"critique": "<img src=x>" + result.example.critique}
    )
    page = result.model_copy(update={"example": example}).report()
    assert "<img src=x>" not in page
    assert "&lt;img src=x&gt;" in page
    assert page.count("<mark>layer") == len(example.firings)
    assert len(interp.viz.draw_figures(tmp_path, results=finished[1])) == 6


def test_the_commands_fit_run_and_score(sums, tmp_path, capsys):
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps(asdict(s)) for s in sums[:300]))
    (tmp_path / "prompt.toml").write_text(
        f"template = {json.dumps(PROMPT.template)}\nstep = {json.dumps(PROMPT.step)}"
    )
    common = ["--model", str(interp.builtin.GRADER), "--data", str(tmp_path / "rows.jsonl")]
    steering, out = str(tmp_path / "steering"), tmp_path / "run"
    quick = [
        "--rollouts",
        "3",
        "--strengths",
        "1",
        "--gates",
        "--prompt",
        str(tmp_path / "prompt.toml"),
    ]
    assert main(["verify", "fit", *common, *quick, "--out", steering]) == 0
    assert main(["verify", "run", *common, "--steering", steering, "--out", str(out)]) == 0
    capsys.readouterr()
    assert main(["verify", "score", str(out / "critiques.jsonl"), "--method", "bi"]) == 0
    saved = json.loads((out / "result.json").read_text())["methods"]["bi"]
    assert json.loads(capsys.readouterr().out)["f1"] == saved["f1"] > 0.5


@pytest.mark.slow
def test_the_demo_shows_what_steering_and_routing_do(tmp_path):
    # In a process of its own, since checking the shapes at every token would take minutes.
    command = [sys.executable, "-m", "interp", "verify", "demo", "--out", tmp_path / "demo"]
    subprocess.run(command, check=True)
    methods = json.loads((tmp_path / "demo" / "result.json").read_text())["methods"]
    assert methods["uni"]["f1"] >= methods["none"]["f1"] + 0.05 > methods["random"]["f1"]
    assert methods["uni_oversteered"]["tpr"] > methods["uniform_oversteered"]["tpr"] + 0.2
