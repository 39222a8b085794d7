import json

import pytest

from interp.cli.options import ModelOptions
from interp.errors import InterpError
from interp.model import load
from interp.model.encoding import Encoder
from tests import tiny

USER, SYSTEM = {"role": "user", "content": "Hi"}, {"role": "system", "content": "Be"}


def template(answer, opening):
    """A template with this text before a last answer, and this as its generation prompt."""
    return (
        "{% for m in messages %}{{ m.role[0] }}:{% if m.role == 'assistant' %}"
        + answer
        + "{{ m.content.split('</think>')[-1] }}{% else %}{{ m.content }}{% endif %};{% endfor %}"
        + "{% if add_generation_prompt %}a:"
        + opening
        + "{% endif %}"
    )


def switch(off, on=""):
    return f"{{% if enable_thinking is false %}}{off}{{% else %}}{on}{{% endif %}}"


EMPTY = "<think></think>"
THINKERS = {
    "thinks unasked": (template(EMPTY, switch(EMPTY)), "", EMPTY),
    "opens the block": (template(EMPTY, switch(EMPTY, "<think>")), "<think>", EMPTY),
    "has no switch": (template("", "<think>"), "<think>", ""),
    "shows the block only live": (template("", switch(EMPTY)), "", EMPTY),
    "names a channel": (template("final<s>", ""), "", "final<s>"),
}


def encoder(source, **arguments):
    tokenizer = tiny.byte_level(template=source)
    tokenizer.add_tokens(["<think>", "</think>"])
    return Encoder(tokenizer, None, template_arguments=arguments)


def said(text):
    return {"role": "assistant", "content": text}


@pytest.mark.parametrize(("source", "opening", "before_answer"), THINKERS.values(), ids=THINKERS)
def test_choices_come_where_the_answer_is_due_and_generation_may_think(
    source, opening, before_answer
):
    own = encoder(source)
    encoded = own.with_choices([USER], ["x", "y"], name="Item")
    assert own.tokenizer.decode(encoded.prompt) == f"u:Hi;a:{before_answer}"
    assert own.tokenizer.decode(encoded.choices[0]) == ("x" if before_answer else " x")
    assert own.followed_by([USER], [""], name="Item") == [encoded.prompt]
    assert own.render([USER]) == f"u:Hi;a:{opening}"


def test_template_arguments_reach_the_template_and_win_over_a_caller_s_default(tmp_path):
    source = THINKERS["opens the block"][0]
    tiny.byte_level(template=source).save_pretrained(tiny.save(tmp_path))
    options = ModelOptions(model=str(tmp_path), template_arguments='{"enable_thinking": false}')
    model = options.load_model()
    assert model.template_arguments == load(model).template_arguments == {"enable_thinking": False}
    assert model.encoder.prepare([USER], thinking=True) == f"u:Hi;a:{EMPTY}"
    assert encoder(source).prepare([USER], thinking=False) == f"u:Hi;a:{EMPTY}"
    assert encoder(source, enable_thinking=True).render([USER], answer_due=True).endswith(EMPTY)


def test_the_base_has_the_same_template_arguments(tmp_path):
    adapted, options = tiny.lora(tiny.network()), {"template_arguments": {"bos_token": "!"}}
    adapted.save_pretrained(tmp_path)
    for source, adapter in ((adapted, None), (tiny.network(), tmp_path)):
        model = load(source, adapter=adapter, tokenizer=tiny.byte_level(), **options)
        assert model.base.encoder.render([USER]) == "!u:Hi;a:"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"enable_thinkin": False}, "takes no argument 'enable_thinkin'"),
        ({"messages": []}, "takes no argument 'messages'"),
        ("enable_thinking=False", "is JSON such as"),
        ("[1]", "is JSON such as"),
        ({"bos_token": print}, "is JSON such as"),
    ],
)
def test_a_template_argument_that_would_not_be_used_is_refused(llama, arguments, message):
    with pytest.raises(InterpError, match=message):
        load(llama, template_arguments=arguments)


@pytest.mark.parametrize("kind", ["thinks unasked", "opens the block", "has no switch"])
@pytest.mark.parametrize("begun", ["<think>So", "<think>So</think>It is"])
def test_reasoning_that_the_assistant_has_begun_is_continued_as_it_is(kind, begun):
    assert encoder(THINKERS[kind][0]).render([USER, said(begun)]) == f"u:Hi;a:{begun}"


def test_a_last_message_that_the_template_rewrites_is_still_continued():
    shouting = tiny.TEMPLATE.replace("m.content", "m.content | upper")
    assert encoder(shouting).render([USER, said("So")]) == "<s>u:HI;a:So"
    closing = encoder(THINKERS["has no switch"][0]).render([USER, said("So</think>It")])
    assert closing == "u:Hi;a:<think>So</think>It"


def test_a_message_that_a_template_would_drop_reaches_the_model_or_is_refused():
    picky = encoder(tiny.TEMPLATE.replace("in messages", "in messages if m.role[0] in 'ua'"))
    assert picky.render([SYSTEM, USER, said("So"), SYSTEM, USER]) == (
        "<s>u:Be\n\nHi;a:So;u:Be\n\nHi;a:"
    )
    with pytest.raises(InterpError, match="drops a message in the role 'tool'"):
        picky.render([USER, {"role": "tool", "content": "4"}])


def test_a_template_s_date_is_the_same_on_every_day():
    dated = "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y') }}{% endif %};"
    assert encoder(dated + tiny.TEMPLATE).render([USER]) == "01 Jan 2026;<s>u:Hi;a:"


def test_a_template_that_is_kept_with_a_processor_is_found(tmp_path):
    tiny.network().save_pretrained(tmp_path)
    tiny.byte_level(template=None).save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": tiny.TEMPLATE}))
    assert load(tmp_path).encoder.render([USER]) == "<s>u:Hi;a:"
