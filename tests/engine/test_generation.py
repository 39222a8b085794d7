from dataclasses import replace

import pytest
import torch

from interp.engine import Sampling, decoders, generate, stream
from interp.errors import InterpError
from interp.interventions import Add, AddKeepingNorm, Edit, Step
from interp.model import load
from tests import naive, tiny
from tests.naive import assert_close

PROMPTS = ["Hi", "Once upon a time there", "Once upon a", "", "Why?\n\nSo", "0123456789", "Hi"]
STEPS = 8
GREEDY = Sampling(max_new_tokens=STEPS)
WARM = Sampling(max_new_tokens=STEPS, temperature=1.0, top_p=0.9, seed=3)
RULES = ("all", "after_first", "decision", "generated", "boundary")


@pytest.fixture(params=["cached", "plain"])
def decoding(request, monkeypatch, only_fast):
    """`decoding(model)` pins a model to one decoder, and the test runs for both."""

    def pin(model):
        if request.param == "cached":
            return only_fast(model)
        monkeypatch.setattr(model, "fast", False)
        return model

    return pin


def limit_slots(monkeypatch, slots):
    monkeypatch.setattr(decoders, "MOST_ROWS", slots)


def tokens_of(completions):
    return [completion.tokens for completion in completions]


def by_transformers(model, prompt, steps=STEPS):
    tokens = torch.tensor([naive.tokens(model, prompt)])
    output = model.wrapped.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=steps, pad_token_id=0
    )
    return tuple(output[0, tokens.shape[1] :].tolist())


def nudge(positions="boundary", *, gate=None, length=0.01):
    """Too weak, by default, to change the text."""
    return Edit({1: Step(AddKeepingNorm(length * tiny.unit(0), gate))}, positions)


@pytest.mark.parametrize("kind", [*tiny.FAST, *tiny.PLAIN])
def test_greedy_text_is_transformers_own_with_more_rows_than_slots(kind, monkeypatch, only_fast):
    limit_slots(monkeypatch, 3)
    model = only_fast(tiny.shared(kind)) if kind in tiny.FAST else tiny.shared(kind)
    expected = [by_transformers(model, prompt) for prompt in PROMPTS[:5]]
    assert tokens_of(generate(model, PROMPTS[:5], sampling=GREEDY)) == expected
    assert len(set(expected)) > 2


@pytest.mark.parametrize("slots", [1, 2, 3, 64])
def test_rows_stop_at_tokens_that_only_the_generation_config_lists(slots, monkeypatch, only_fast):
    limit_slots(monkeypatch, slots)
    module = tiny.network("mistral")
    module.generation_config.eos_token_id = stops = list(range(100, 140))
    model = only_fast(load(module, tokenizer=tiny.byte_level()))
    done = generate(model, PROMPTS, sampling=GREEDY)

    assert tokens_of(done) == [by_transformers(model, prompt) for prompt in PROMPTS]
    assert len({len(completion.tokens) for completion in done}) > 2
    for completion in done:
        assert completion.stopped == (completion.tokens[-1] in stops)
        said = completion.tokens[:-1] if completion.stopped else completion.tokens
        assert completion.text == model.tokenizer.decode(list(said))


def test_a_long_text_is_right_whatever_was_in_fresh_memory(llama, only_fast, monkeypatch):
    limit_slots(monkeypatch, 2)
    expected = [by_transformers(llama, prompt, 45) for prompt in PROMPTS[:3]]
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda t, *size: t.new_full(size, torch.nan))
    done = generate(only_fast(llama), PROMPTS[:3], sampling=Sampling(max_new_tokens=45))
    assert tokens_of(done) == expected


@pytest.mark.parametrize("positions", RULES)
@pytest.mark.parametrize("kind", ["gpt2", "gemma3_text"])
def test_decoding_equals_full_recomputation_for_each_rule(kind, positions, decoding):
    model, edit = decoding(tiny.shared(kind)), tiny.edit(0, 2, positions=positions, target=30.0)
    expected = [naive.greedy(model, prompt, STEPS, edit) for prompt in PROMPTS[:4]]
    assert tokens_of(generate(model, PROMPTS[:4], edit, sampling=GREEDY)) == expected

    unedited = tokens_of(generate(model, PROMPTS[:4], sampling=GREEDY))
    first_is_unchanged = [row[0] for row in expected] == [row[0] for row in unedited]
    assert expected != unedited
    assert first_is_unchanged == (positions in ("generated", "boundary"))


def test_each_row_gets_its_own_edit_even_on_equal_prompts(llama, decoding, monkeypatch):
    limit_slots(monkeypatch, 4)
    edits = [None, *(tiny.edit(1, positions=rule, target=30.0) for rule in ("all", *RULES[2:4]))]
    edits += [tiny.edit(2, seed=1, target=30.0), edits[1]]
    expected = [naive.greedy(llama, "Once upon", STEPS, *filter(None, [edit])) for edit in edits]
    assert (
        tokens_of(generate(decoding(llama), ["Once upon"] * 6, edits, sampling=GREEDY)) == expected
    )
    assert len(set(expected)) == 5


def test_a_row_s_edit_comes_after_the_model_s_and_each_is_applied_once(llama, decoding):
    outer, own = tiny.edit(1), Edit({1: Step(Add(20 * tiny.unit(1)))}, "decision")
    with decoding(llama).editing(outer):
        [done] = generate(llama, "Once upon", own, sampling=GREEDY)
        [text] = llama.generate("Once upon", max_new_tokens=STEPS)
    assert done.tokens == naive.greedy(llama, "Once upon", STEPS, outer, own)
    assert done.tokens != naive.greedy(llama, "Once upon", STEPS, own, outer)
    assert text == llama.tokenizer.decode(list(naive.greedy(llama, "Once upon", STEPS, outer)))


def test_a_stream_keeps_the_edits_that_were_active_when_it_was_made(llama):
    edit = tiny.edit(1, target=30.0)
    with llama.editing(edit):
        completions = stream(llama, "Once upon", sampling=GREEDY)
    assert tokens_of(completions) == [naive.greedy(llama, "Once upon", STEPS, edit)]


def test_a_stream_leaves_gradients_on_for_its_reader(llama):
    assert all(torch.is_grad_enabled() for _ in stream(llama, PROMPTS[:2], sampling=GREEDY))


def test_strength_zero_changes_nothing_and_never_fires(llama, decoding):
    done = generate(decoding(llama), PROMPTS[:2], tiny.edit().scaled(0.0), sampling=GREEDY)
    assert tokens_of(done) == [by_transformers(llama, prompt) for prompt in PROMPTS[:2]]
    assert not any(completion.firings for completion in done)


@pytest.mark.parametrize("positions", RULES)
def test_the_firing_log_has_each_token_and_layer_once_with_its_cosine(llama, decoding, positions):
    edit = tiny.edit(1, 3, positions=positions)
    done = generate(decoding(llama), PROMPTS[1:3], edit, sampling=WARM, samples=2)
    assert any(completion.firings for completion in done)
    for completion in done:
        prompt, fed = naive.tokens(llama, PROMPTS[1 + completion.row]), completion.tokens[:-1]
        _, states = naive.forward(llama, prompt, fed, edit)
        places = naive.reached(llama.tokenizer, prompt, fed, positions).nonzero()[:, 0].tolist()
        expected = [(place - len(prompt), layer) for place in places for layer in edit.layers]
        assert [firing[:2] for firing in completion.firings] == expected
        for token, layer, cosine in completion.firings:
            state, direction = states[layer, len(prompt) + token], tiny.unit(layer)
            assert cosine == pytest.approx(float(state @ direction / state.norm()), abs=1e-4)


def test_the_cosine_gate_lets_through_only_the_states_below_it(llama, decoding):
    gated, ungated = (nudge("generated", gate=gate, length=20.0) for gate in (0.0, None))
    done = generate(decoding(llama), PROMPTS[:3], gated, sampling=GREEDY)
    assert tokens_of(done) == [naive.greedy(llama, text, STEPS, gated) for text in PROMPTS[:3]]
    assert tokens_of(done) != tokens_of(generate(llama, PROMPTS[:3], ungated, sampling=GREEDY))
    for text, completion in zip(PROMPTS, done, strict=False):
        prompt = naive.tokens(llama, text)
        states = naive.forward(llama, prompt, completion.tokens[:-1], gated)[1][1, len(prompt) :]
        below = (states @ tiny.unit(0) < 0).nonzero()[:, 0].tolist()
        assert [firing.token for firing in completion.firings] == below


@pytest.mark.parametrize(
    ("build", "newline"), [(tiny.byte_level, "Ċ"), (tiny.sentencepiece, "<0x0A>")]
)
def test_a_paragraph_break_fires_once_however_it_is_cut_and_never_in_the_prompt(
    build, newline, decoding
):
    tokenizer, prompt = build(), "A.\n\nB\n\nc"
    said = ["a", ".\n\n", "b", "\n", "\n", "c", "\n\n\n", "d", "\n", "\n", "\n", "e", "\n", "f"]
    said += ["\n\n", "\n\n", "g"]
    pieces = [
        newline if s == "\n" else s.replace("\n", "Ċ" if newline == "Ċ" else "\n") for s in said
    ]
    script = [*tokenizer.convert_tokens_to_ids(pieces), tiny.EOS]
    [done] = generate(decoding(tiny.reciting(tokenizer, prompt, script)), prompt, nudge())
    assert (done.text, done.stopped) == ("".join(said), True)
    assert [firing.token for firing in done.firings] == [1, 4, 6, 9, 14]


def test_sentencepiece_text_keeps_its_leading_space():
    tokenizer = tiny.sentencepiece()
    script = [*tokenizer.convert_tokens_to_ids(["▁A", "b"]), tiny.EOS]
    assert tiny.reciting(tokenizer, "Say", script).generate("Say") == [" Ab"]
    assert tokenizer.decode(script[:2]) == "Ab"


def test_a_sample_depends_on_its_seed_and_name_and_not_on_its_batch(llama, monkeypatch):
    together = generate(llama, PROMPTS, sampling=WARM, samples=2)
    assert len(set(tokens_of(together))) == 2 * len(PROMPTS)
    assert [(c.row, c.sample) for c in together] == [(r, s) for r in range(7) for s in range(2)]

    [alone] = stream(llama, PROMPTS[2], sampling=WARM, names=["2"])
    [reseeded] = stream(llama, PROMPTS[2], sampling=replace(WARM, seed=4), names=["2"])
    assert together[4].tokens == alone.tokens != reseeded.tokens

    limit_slots(monkeypatch, 3)
    assert tokens_of(generate(llama, PROMPTS, sampling=WARM, samples=2)) == tokens_of(together)
    monkeypatch.setattr(llama, "fast", False)
    assert tokens_of(generate(llama, PROMPTS, sampling=WARM, samples=2)) == tokens_of(together)


def test_samples_of_one_prompt_share_its_prefill(llama, only_fast, tokens_through):
    counts = tokens_through(only_fast(llama), 0)
    done = generate(llama, PROMPTS[1], sampling=replace(WARM, max_new_tokens=1), samples=16)
    assert len(set(tokens_of(done))) > 1
    assert sum(counts) <= done[0].prompt_tokens + 1  # One more, to learn the shape of the keys.


def test_a_route_reads_each_prefill_once_and_its_edit_steers_that_prompt(llama, decoding):
    steer, seen = tiny.edit(1, positions="generated", target=30.0), []

    def route(index, states):
        seen.append((index, states))
        return steer if index == 1 else None

    done = generate(decoding(llama), PROMPTS[:3], route, sampling=GREEDY, samples=2)
    assert sorted(index for index, _ in seen) == [0, 1, 2]
    for index, states in seen:
        _, expected = naive.forward(llama, naive.tokens(llama, PROMPTS[index]))
        assert_close(states.last, expected[:, -1])
        assert_close(states.mean, expected.mean(1))
    for completion in done:
        edits = [steer] if completion.row == 1 else []
        assert completion.tokens == naive.greedy(llama, PROMPTS[completion.row], STEPS, *edits)
        assert bool(completion.firings) == bool(edits)


def test_a_route_cannot_choose_an_edit_to_the_prompt(llama):
    with pytest.raises(InterpError, match="after the prompt has run"):
        generate(llama, "Hi", lambda *_: tiny.edit(1, positions="decision"), sampling=GREEDY)


def test_kept_states_are_those_of_the_prompt_and_of_each_paragraph_break(llama, decoding):
    done = generate(decoding(llama), PROMPTS[:3], sampling=WARM, samples=2, keep_states=True)
    assert any(completion.boundary_states for completion in done)
    for completion in done:
        prompt, fed = naive.tokens(llama, PROMPTS[completion.row]), completion.tokens[:-1]
        _, states = naive.forward(llama, prompt, fed)
        breaks = naive.reached(llama.tokenizer, prompt, fed, "boundary")[len(prompt) :]
        assert list(completion.boundary_states) == breaks.nonzero()[:, 0].tolist()
        assert_close(completion.prompt_states.last, states[:, len(prompt) - 1])
        for token, kept in completion.boundary_states.items():
            assert_close(kept, states[:, len(prompt) + token])

    [bare] = generate(llama, PROMPTS[0], sampling=WARM)
    assert (bare.prompt_states, bare.boundary_states) == (None, {})


def test_a_row_is_cut_off_where_the_context_ends(decoding):
    model = decoding(tiny.model("gpt2", max_position_embeddings=16))
    prompts = ["x" * 15, "y" * 12, "z"]
    done = generate(model, prompts, sampling=GREEDY)
    assert tokens_of(done) == list(map(naive.greedy, [model] * 3, prompts, [1, 4, STEPS]))
    assert not any(completion.stopped for completion in done)


def test_a_user_s_own_hook_acts_on_generation(llama):
    edit = tiny.edit(1, target=30.0)
    with llama.hooks(fwd_hooks=edit.fwd_hooks()):
        [done] = generate(llama, "Once upon", sampling=GREEDY)
    assert done.tokens == naive.greedy(llama, "Once upon", STEPS, edit)


def test_a_list_of_messages_is_one_prompt_and_an_empty_list_is_none(llama):
    chat = [{"role": "user", "content": "Hi"}]
    assert llama.generate(chat, max_new_tokens=4) == llama.generate("u:Hi;a:", max_new_tokens=4)
    assert llama.generate([]) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edits": [None]}, "1 edits for 2 prompts"),
        ({"names": ["only"]}, "1 names for 2 prompts"),
        ({"samples": 0}, "samples cannot be 0"),
        ({"edits": tiny.edit(9)}, "layer 9"),
        ({"prompts": ["a", "b" * 200], "names": ["short", "long"]}, "long takes 201 tokens"),
    ],
)
def test_bad_input_is_refused_when_the_stream_is_made(llama, options, message):
    with pytest.raises(InterpError, match=message):
        stream(llama, **{"prompts": ["a", "b"]} | options)
