import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest
from lm_eval import simple_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.registry import model_registry
from lm_eval.tasks import TaskManager

import interp
from interp.errors import InterpError
from interp.integrations.lm_eval import register
from interp.integrations.lm_eval_model import EditedLM
from interp.tasks import Task
from tests import naive, tiny


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """`datasets` would report each load of a local file to its makers' download counter."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)


def config(folder, task, **changes):
    (folder / "rows.jsonl").write_text("".join(json.dumps(asdict(i)) + "\n" for i in task))
    files = {"data_files": str(folder / "rows.jsonl"), "cache_dir": str(folder / "cache")}
    return {
        "task": "local",
        "dataset_path": "json",
        "dataset_kwargs": files,
        "test_split": "train",
        "output_type": "multiple_choice",
        "doc_to_text": "locked",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    } | changes


def evaluate(saved, task_config, arguments=None, **options):
    register()
    return simple_evaluate(
        "interp",
        {"pretrained": saved.path, **saved.options, **(arguments or {})},
        tasks=[task_config],
        task_manager=TaskManager(include_defaults=False),
        bootstrap_iters=0,
        **options,
    )


def picks(samples):
    scores = ([float(score) for score, _ in each["filtered_resps"]] for each in samples)
    return [row.index(max(row)) for row in scores]


def requests(kind, *arguments):
    return [Instance(kind, {}, each, 0, ("local", n, 1)) for n, each in enumerate(arguments)]


@pytest.mark.parametrize(("choices", "per_token"), [(tiny.LETTERS, False), (tiny.TEXTS, True)])
def test_a_local_task_gets_our_answers(saved, our_answers, tmp_path, choices, per_token):
    task = tiny.task(24, choices)
    results = evaluate(saved, config(tmp_path, task), {"per_token": per_token})
    assert picks(results["samples"]["local"]) == our_answers(task)
    ours = interp.evaluate(saved.model, task, saved.edit).accuracy.grafted
    assert results["results"]["local"]["acc,none"] == pytest.approx(ours)
    assert results["config"]["edit"] == repr(saved.edit)


def test_a_chat_with_an_opened_answer_gets_our_answers(saved, our_answers, tmp_path):
    def chat(text):
        turns = {"system": "Be brief.", "user": text, "assistant": "So:"}
        return [{"role": role, "content": content} for role, content in turns.items()]

    task = tiny.task(24)
    options = {"apply_chat_template": True, "system_instruction": "Be brief."}
    results = evaluate(saved, config(tmp_path, task, gen_prefix="So:"), **options)
    chats = Task([replace(i, reference=None, locked=chat(i.locked)) for i in task], name="chats")
    assert picks(results["samples"]["local"]) == our_answers(chats)


def test_a_generation_task_gets_our_texts_up_to_the_stop(saved, tmp_path):
    task, sampling = tiny.task(8), interp.Sampling(max_new_tokens=12)
    prompts = [item.locked for item in task]
    ours = [c.text for c in interp.generate(saved.model, prompts, saved.edit, sampling=sampling)]
    assert ours != saved.model.generate(prompts, max_new_tokens=12)
    assert sum("\n\n" in text for text in ours) > 0
    writing = {
        "output_type": "generate_until",
        "doc_to_choice": None,
        "generation_kwargs": {"until": ["\n\n"], "max_gen_toks": 12},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    samples = evaluate(saved, config(tmp_path, task, **writing))["samples"]["local"]
    assert [each["resps"][0][0] for each in samples] == [text.split("\n\n")[0] for text in ours]


def test_repeats_are_sampled_apart_and_unused_settings_are_named(llama, caplog):
    settings = {"do_sample": True, "temperature": 1.0, "max_gen_toks": 8, "top_k": 5}
    repeats = requests("generate_until", ("Ask", settings)) * 4
    texts = EditedLM(llama).generate_until(repeats)
    assert len(set(texts)) == 4
    assert texts == EditedLM(llama).generate_until(repeats)
    assert "['top_k']" in caplog.text


def test_a_context_s_last_newline_is_the_decision_token(llama):
    edit, prompt = tiny.edit(1, positions="decision"), naive.tokens(llama, "Ask:\n")
    expected = naive.forward(llama, prompt, (), edit)[0][-1].log_softmax(-1)
    asked = requests("loglikelihood", ("Ask:\n", "x"))
    [(found, _)] = EditedLM(llama, edit=edit).loglikelihood(asked)
    assert found == pytest.approx(float(expected[naive.tokens(llama, "x")[-1]]), abs=1e-4)


def test_with_no_edit_it_agrees_with_the_harness_s_own_model(llama):
    from lm_eval.models.huggingface import HFLM

    theirs = HFLM(tiny.network(), tokenizer=tiny.byte_level(), max_length=16, add_bos_token=True)
    ours = EditedLM(llama, window=16)
    own = llama.generate("Ask", max_new_tokens=1)[0]
    pairs = requests("loglikelihood", ("Ask:", " red"), ("Ask:", "x"), ("", " A"), ("Ask", own))
    for mine, other in zip(ours.loglikelihood(pairs), theirs.loglikelihood(pairs), strict=True):
        assert mine == (pytest.approx(other[0], abs=1e-3), other[1])

    theirs = HFLM(tiny.network(), tokenizer=tiny.byte_level(bos=False), max_length=16)
    texts = requests("loglikelihood_rolling", ("a text that takes three windows to read",), ("ab",))
    expected = theirs.loglikelihood_rolling(texts)
    assert ours.loglikelihood_rolling(texts) == pytest.approx(expected, abs=1e-3)
    edited = EditedLM(llama, window=16, edit=tiny.edit(1, positions="decision"))
    assert edited.loglikelihood_rolling(texts) != pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"peft": "lock"}, "no model argument 'peft'"),
        ({"strength": 2}, "scales an edit"),
        ({"edit": "missing.safetensors"}, "No such edit"),
        ({"edit": tiny.edit(9)}, "4 layers"),
        ({"window": 0}, "window cannot be 0"),
    ],
)
def test_bad_arguments_are_named(llama, options, cause):
    with pytest.raises(InterpError, match=cause):
        EditedLM(llama, **options)


def test_the_log_tells_apart_edits_that_print_alike(llama):
    edits = [(tiny.edit(1), 1), (tiny.edit(1), 1), (tiny.edit(1, seed=1), 1), (tiny.edit(1), 2)]
    models = (EditedLM(llama, edit=edit, strength=strength) for edit, strength in edits)
    first, same, *others = (model.get_model_info()["edit_digest"] for model in models)
    assert first == same
    assert first not in others


def test_registering_keeps_the_harness_s_own_models():
    register()
    assert {"interp", "hf"} <= set(model_registry.keys())


@pytest.mark.slow
def test_the_command_line_gives_our_answers(saved, our_answers, tmp_path):
    task = tiny.task(24)
    (tmp_path / "local.yaml").write_text(json.dumps(config(tmp_path, task)))
    arguments = ",".join(map("=".join, {"pretrained": saved.path, **saved.options}.items()))
    command = [sys.executable, "-m", "interp.integrations.lm_eval", "run", "--model", "interp"]
    command += ["--model_args", arguments, "--tasks", "local.yaml"]
    subprocess.run([*command, "--log_samples", "--output_path", "out"], cwd=tmp_path, check=True)
    [log] = tmp_path.glob("out/*/samples_local_*.jsonl")
    assert picks(map(json.loads, log.read_bytes().splitlines())) == our_answers(task)


def test_template_arguments_come_through_the_harness_s_model_arguments(saved):
    text = f'pretrained={saved.path},template_arguments={{"bos_token": "!"}}'
    ours = EditedLM.create_from_arg_string(text)
    assert ours.apply_chat_template([{"role": "user", "content": "Hi"}]) == "!u:Hi;a:"
    assert ours.get_model_info()["template_arguments"] == {"bos_token": "!"}
