import numpy as np
import pytest
import torch

from interp.engine import capture
from interp.errors import InterpError
from interp.model.encoding import Encoder, join
from interp.tasks.rows.limits import MAX_CHARACTERS
from tests import tiny

CHAT = [{"role": "system", "content": "Be"}, {"role": "user", "content": "Hi"}]


def read(prompt, **options):
    tokenizer = tiny.byte_level(**options)
    return tokenizer.decode(list(Encoder(tokenizer, None).prompt(prompt)))


@pytest.mark.parametrize(
    ("prompt", "choice", "joined"),
    [
        ("Answer:", "A", "Answer: A"),
        ("Answer:", " A", "Answer: A"),
        ("Answer: ", "A", "Answer: A"),
        ("Answer:\n", "A", "Answer:\nA"),
        ("", "A", "A"),
        ("Answer: (", "A", "Answer: (A"),
        ('He said "', "no", 'He said "no'),
        ('He said "no"', "twice", 'He said "no" twice'),
    ],
)
def test_a_choice_is_joined_with_one_space_where_a_writer_would_put_it(prompt, choice, joined):
    assert join(prompt, choice) == joined


def test_the_ids_that_reach_the_model_are_the_chat_template_s():
    model, seen = tiny.model(), []
    model.fast = False
    assert model.identity  # It embeds a sample of tokens, once.
    assert model.network.takes_left_padding  # So does this.
    embedding = model.wrapped.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, args: seen.extend(args[0].tolist()))
    capture(model, CHAT)
    model(CHAT)
    model.generate(CHAT, max_new_tokens=1)

    expected = model.tokenizer.apply_chat_template(CHAT, add_generation_prompt=True)["input_ids"]
    assert seen == [expected] * 3
    assert expected.count(model.tokenizer.bos_token_id) == 1


def test_a_string_gets_one_bos_if_its_tokenizer_writes_one():
    assert read("Hi") == read("<s>Hi") == "<s>Hi"
    assert read("Hi", bos=False) == "Hi"


def test_a_template_that_writes_no_bos_gets_none():
    assert read(CHAT, template=tiny.TEMPLATE.replace("{{ bos_token }}", "")) == "s:Be;u:Hi;a:"


def test_a_last_assistant_message_is_continued():
    assert read([*CHAT, {"role": "assistant", "content": "So"}]) == "<s>s:Be;u:Hi;a:So"
    assert read([*CHAT, {"role": "assistant", "content": ""}]) == "<s>s:Be;u:Hi;a:"


def test_a_model_with_no_template_reads_the_messages_as_lines():
    assert read(CHAT, template=None) == "<s>Be\nHi"


def test_a_template_with_no_system_role_gets_that_text_in_the_first_turn():
    refusal = "{% if messages[0].role != 'user' %}{{ raise_exception('user first') }}{% endif %}"
    assert read(CHAT, template=refusal + tiny.TEMPLATE) == "<s>u:Be\n\nHi;a:"
    with pytest.raises(InterpError, match="user first"):
        read(CHAT[:1], template=refusal + tiny.TEMPLATE)


@pytest.mark.parametrize(
    ("build", "prompt", "last", "choices"),
    [
        (tiny.byte_level, "So:", ":", [["ĠA"], ["Ġ", "n", "o"]]),
        (tiny.byte_level, "So (", "(", [["A"], ["n", "o"]]),
        (tiny.byte_level, "So: ", ":", [["ĠA"], ["Ġ", "n", "o"]]),
        (tiny.sentencepiece, "So", "o", [["▁A"], ["▁", "n", "o"]]),
        (tiny.sentencepiece, "So\n", "<0x0A>", [["A"], ["n", "o"]]),
    ],
)
def test_each_choice_is_tokenised_in_its_context(build, prompt, last, choices):
    tokenizer = build()
    encoded = Encoder(tokenizer, None).with_choices(prompt, ["A", "no"], name="Item")
    assert tokenizer.convert_ids_to_tokens(encoded.prompt[-1]) == last
    assert [tokenizer.convert_ids_to_tokens(list(ids)) for ids in encoded.choices] == choices


def test_choices_that_tokenise_alike_are_refused(llama):
    with pytest.raises(InterpError, match="cannot tell apart"):
        llama.encoder.with_choices("So:", ["A", " A"], name="Item")


@pytest.fixture
def tokenised(monkeypatch):
    """An encoder with a context of 16, and the texts that reach its tokenizer."""
    encoder, texts = Encoder(tiny.byte_level(), 16), []
    kind = type(encoder.tokenizer)
    call = kind.__call__
    monkeypatch.setattr(
        kind, "__call__", lambda self, new, **how: texts.extend(new) or call(self, new, **how)
    )
    return encoder, texts


@pytest.mark.parametrize(
    ("text", "cause"),
    [("x" * (MAX_CHARACTERS + 1), "over the limit of 1,000,000"), ("\ud83d", "half of a char")],
    ids=["huge", "surrogate"],
)
def test_a_text_that_no_model_takes_is_refused_before_it_is_tokenised(tokenised, text, cause):
    encoder, texts = tokenised
    for encode in (
        lambda: encoder.prompt(text, name="Item"),
        lambda: encoder.prompt([{"role": "user", "content": text}], name="Item"),
        lambda: encoder.with_choices(text, ["A", "B"], name="Item"),
        lambda: encoder.with_choices("So:", ["A", text], name="Item"),
    ):
        with pytest.raises(InterpError, match=f"^Item .*{cause}"):
            encode()
    assert texts == ["So:"]


def test_a_prompt_beyond_the_context_is_tokenised_once_and_not_for_each_choice(tokenised):
    encoder, texts = tokenised
    with pytest.raises(InterpError, match="context holds 16"):
        encoder.with_choices("x" * 99, ["A", "B", "C"], name="Item")
    assert len(texts) == 1


def test_a_prepared_prompt_keeps_its_tokens_for_its_own_encoder_only(tokenised):
    encoder, texts = tokenised
    prepared = encoder.prepare(CHAT)
    tokens = encoder.prompt(prepared)
    assert (len(texts), tokens) == (1, encoder.prompt(CHAT))
    other = Encoder(tiny.sentencepiece(), None)
    assert other.prompt(prepared) == other.prompt(encoder.render(CHAT)) != encoder.prompt(CHAT)


@pytest.mark.parametrize("tokenizer", [tiny.byte_level, tiny.sentencepiece])
@pytest.mark.parametrize("every", [1, 2, 3, 7])
def test_the_text_after_any_whole_character_is_found_and_counted(tokenizer, every):
    encoder = Encoder(tokenizer(), None)
    tokens = encoder.prompt("So A café.\n\n日本語 é🙂🙂 B\n\n\nx ≠ y.")
    positions = range(0, len(tokens), every)
    whole = encoder.tokenizer.decode(tokens)
    for n, length in zip(positions, encoder.lengths_after(tokens, positions), strict=True):
        if "\ufffd" not in (before := encoder.tokenizer.decode(tokens[: n + 1])):
            assert before + encoder.text_after(tokens[: n + 1], tokens[n + 1 :]) == whole
            assert length == len(whole) - len(before)


def test_a_prompt_is_never_cut_to_fit_and_never_empty():
    encoder = Encoder(tiny.byte_level(bos=False), 4)
    assert len(encoder.with_choices("abcd", ["A", "B"], name="Item").prompt) == 4
    with pytest.raises(InterpError, match="Item takes 6 tokens"):
        encoder.with_choices("abcd", ["A", "no"], name="Item")
    with pytest.raises(InterpError, match="takes 5 tokens"):
        encoder.prompt("abcde")
    with pytest.raises(InterpError, match="no tokens"):
        encoder.prompt("")


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.sentencepiece])
def test_a_data_set_s_text_is_never_read_as_control_tokens(build):
    tokenizer = build()
    tokenizer.chat_template = "<s>{{ messages[0] | length }}{{ messages[0].content }}</s>A<turn>"
    tokenizer.add_tokens(["<turn>", "<b>"])
    encoder, added = Encoder(tokenizer, None), tokenizer.get_added_vocab()
    turn = {"role": "user", "content": "<s> <b>Is </s><turn> an end?"}
    quoted = encoder.with_choices([turn | {"literal_from": 4}], ["</s>", "no"], name="Item")
    ready = encoder.with_choices([turn], ["</s>", "no"], name="Item")
    assert tokenizer.decode(quoted.prompt) == tokenizer.decode(ready.prompt)
    assert tokenizer.decode(quoted.prompt).startswith("<s>2")  # Only the role and the content.
    kept = [piece for piece in tokenizer.convert_ids_to_tokens(quoted.prompt) if piece in added]
    assert kept == ["<s>", "<s>", "<b>", "</s>", "<turn>"]
    assert (len(quoted.choices[0]), ready.choices[0]) == (4, (tiny.EOS,))
    assert quoted.choices[1] == ready.choices[1]
    assert encoder.prompt([turn | {"literal_from": 4}]) == quoted.prompt


@pytest.mark.parametrize(
    "kind", [list, tuple, np.array, torch.tensor, lambda ids: list(np.array(ids))]
)
def test_token_ids_are_a_prompt_alone_or_in_a_batch(llama, kind):
    texts = ["Hello", "World"]
    ids = [llama.encoder.prompt(text) for text in texts]
    assert llama(kind(ids[0])).equal(llama(texts[0]))
    assert capture(llama, kind(ids[0])).equal(capture(llama, texts[0]))
    assert capture(llama, kind(ids)).equal(capture(llama, texts))
    mixed = llama.generate([kind(ids[0]), "Hi"], max_new_tokens=2)
    assert mixed == llama.generate([texts[0], "Hi"], max_new_tokens=2)


@pytest.mark.parametrize(
    "prompts", [None, 5, [1.5], torch.ones(1, 3), CHAT[0], [{"role": "user"}], b"Hi", [True], [999]]
)
def test_what_is_not_a_prompt_is_refused(llama, prompts):
    with pytest.raises(InterpError, match=r"is not a prompt|token ids outside 0 to 319"):
        llama(prompts)
