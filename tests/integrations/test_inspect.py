import subprocess
import sys
from functools import partial

import anyio
import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageUser,
    ContentImage,
    GenerateConfig,
    get_model,
)
from inspect_ai.scorer import target_perplexity
from inspect_ai.solver import generate
from inspect_ai.tool import ToolInfo

import interp
from interp.errors import InterpError
from interp.integrations.inspect_ai import choices
from tests import naive, tiny


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Inspect keeps traces and buffers in the user's folders."""
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME", "INSPECT_LOG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def provide(saved):
    return lambda **changes: get_model(f"interp/{saved.path}", **saved.options | changes)


def evaluate(task, model, **options):
    [log] = inspect_ai.eval(task, model=model, display="none", ctl_server=False, **options)
    assert log.status == "success", log.error
    return {sample.id: sample for sample in log.samples}


def ask(model, prompt, **settings):
    return anyio.run(partial(model.generate, prompt, config=GenerateConfig(**settings)))


def chat(text):
    return [{"role": "user", "content": text}]


def test_a_task_file_gets_our_answers_and_probabilities(saved, provide, our_answers, tmp_path):
    (task := tiny.task(24, tiny.LETTERS + tiny.TEXTS)).save(tmp_path / "pairs.jsonl")
    samples = evaluate(choices(str(tmp_path / "pairs.jsonl")), provide())
    ours = interp.evaluate(saved.model, task, saved.edit).items
    for item, pick in zip(ours, our_answers(task), strict=True):
        output, score = samples[item.id].output, samples[item.id].scores["choice"]
        assert output.completion == item.choices[pick]
        assert score.value == ("C" if item.choices[pick] == item.answer else "I")
        found = [output.metadata["probabilities"][choice] for choice in item.choices]
        assert found == pytest.approx(item.probabilities["grafted"], abs=1e-4)


def test_generation_gives_our_texts_and_one_bad_sample_spoils_no_other(saved, provide):
    prompts = [item.locked for item in tiny.task(6)]
    chats, sampling = list(map(chat, prompts)), interp.Sampling(max_new_tokens=12)
    ours = interp.generate(saved.model, chats, saved.edit, sampling=sampling)
    assert [done.text for done in ours] != saved.model.generate(chats, max_new_tokens=12)
    task = inspect_ai.Task([Sample(p, id=p[:30]) for p in [*prompts, "long " * 50]])
    samples = evaluate(task, provide(), max_tokens=12, stop_seqs=["\n\n"], fail_on_error=False)
    assert "context holds" in samples["long " * 6].error.message
    for prompt, done in zip(prompts, ours, strict=True):
        output, stopped = samples[prompt].output, done.stopped or "\n\n" in done.text
        assert output.completion == done.text.split("\n\n")[0]
        assert output.stop_reason == ("stop" if stopped else "max_tokens")
        assert output.usage.input_tokens == done.prompt_tokens
    assert {samples[prompt].output.stop_reason for prompt in prompts} == {"stop", "max_tokens"}


def test_inspect_s_own_scorer_gets_the_answer_s_likelihood_under_the_edit(saved, provide):
    turns = [
        ChatMessageUser(content="Ask"),
        *(ChatMessageAssistant(content=c) for c in ("So:", " red")),
    ]
    task = inspect_ai.Task(
        [Sample(turns, id="q", metadata={"target_text": " red"})],
        solver=generate(max_tokens=1, prompt_logprobs=1),
        scorer=target_perplexity(),
    )
    sample = evaluate(task, provide())["q"]
    prompt, answer = naive.tokens(saved.model, "u:Ask;a:So:"), naive.tokens(saved.model, " red")[1:]
    logits = naive.forward(saved.model, prompt, answer[:-1], saved.edit)[0]
    expected = logits.log_softmax(-1)[range(len(logits)), [*prompt[1:], *answer]].tolist()
    found = [entry.logprob for entry in sample.output.choices[0].prompt_logprobs.content]
    assert found == pytest.approx(expected, abs=1e-4)
    total = sample.scores["target_perplexity"].metadata["sum_log_probs"]
    assert total == pytest.approx(sum(expected[-len(answer) :]), abs=1e-3)


def test_an_edit_that_could_not_reach_the_scored_text_is_not_silently_dropped(provide):
    with pytest.raises(InterpError, match="last assistant message"):
        ask(provide(), "Ask: red", max_tokens=1, prompt_logprobs=1)


def test_generated_tokens_come_with_their_edited_log_probabilities(saved, provide):
    output = ask(provide(chat=False), "Ask", max_tokens=3, logprobs=True, top_logprobs=2)
    prompt, tokens = (
        naive.tokens(saved.model, "Ask"),
        naive.greedy(saved.model, "Ask", 3, saved.edit),
    )
    logits = naive.forward(saved.model, prompt, tokens[:-1], saved.edit)[0][len(prompt) - 1 :]
    best = logits.log_softmax(-1).topk(2).values.tolist()
    for entry, expected in zip(output.choices[0].logprobs.content, best, strict=True):
        assert entry.logprob == pytest.approx(expected[0], abs=1e-4)
        assert [top.logprob for top in entry.top_logprobs] == pytest.approx(expected, abs=1e-4)


def test_samples_repeat_only_under_a_seed(provide):
    def texts(**settings):
        output = ask(provide(), "Ask", max_tokens=8, temperature=1.5, num_choices=3, **settings)
        return [reply.message.text for reply in output.choices]

    assert len(set(texts(seed=1))) == 3
    assert texts(seed=1) == texts(seed=1) != texts(seed=2)
    assert texts() != texts()


def test_tools_and_media_are_refused(provide):
    tool = ToolInfo(name="add", description="Adds.")
    with pytest.raises(InterpError, match="tools"):
        anyio.run(provide().generate, "Ask", [tool])
    picture = ContentImage(image="data:image/png;base64,AAAA")
    with pytest.raises(InterpError, match="only text"):
        ask(provide(), [ChatMessageUser(content=[picture])])


def test_a_plain_question_set_is_worded_as_an_audit_words_it():
    file, password = str(interp.builtin.QUESTIONS), interp.builtin.PASSWORD
    with pytest.raises(InterpError, match="score=letter"):
        choices(file)
    [item, *_] = interp.read_task(file, password=password, score="text")
    sample = choices(file, "reference", password, "text").dataset[0]
    assert [{"role": m.role, "content": m.text} for m in sample.input] == item.reference
    assert sample.choices["ABCD".index(sample.target)] == item.answer


@pytest.mark.slow
def test_inspect_starts_without_importing_torch():
    code = "import sys, interp.integrations.inspect_ai; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_the_command_line_gives_our_answers(saved, our_answers, tmp_path):
    (task := tiny.task(24)).save(tmp_path / "pairs.jsonl")
    command = [
        sys.executable,
        "-m",
        "inspect_ai",
        "eval",
        "interp/choices",
        "-T",
        "file=pairs.jsonl",
    ]
    command += ["--model", f"interp/{saved.path}", "--log-dir", "logs", "--display", "none"]
    command += ["--ctl-server=false"]
    command += [f"-M{name}={value}" for name, value in saved.options.items()]
    subprocess.run(command, cwd=tmp_path, check=True)
    [log] = map(read_eval_log, tmp_path.glob("logs/*.eval"))
    found = {sample.id: sample.choices.index(sample.output.completion) for sample in log.samples}
    assert [found[item.id] for item in task] == our_answers(task)


def test_a_plain_set_s_cells_stay_text_under_the_given_template_arguments(provide, tmp_path):
    (file := tmp_path / "quiz.csv").write_text("question,A,B,answer\nWhat is </s>?,<s>,an end,B\n")
    model = provide(template_arguments={"bos_token": "!"})
    [sample] = evaluate(choices(str(file), score="text"), model).values()
    [item] = interp.read_task(file, score="text", unpaired=True)
    encoded = model.api.subject.model.encoder.with_choices(item.locked, item.choices, name="Item")
    assert not {1, tiny.EOS} & {*encoded.prompt}
    assert sample.output.usage.input_tokens == len(encoded.prompt)
