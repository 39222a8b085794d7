import pytest

from interp.engine import Sampling, generate
from interp.errors import InterpError
from tests import tiny


@pytest.mark.parametrize("tokenizer", [tiny.byte_level, tiny.sentencepiece])
@pytest.mark.parametrize(
    ("stop", "kept"),
    [(("ab",), "x ab"), (("z", " a"), "x a"), (("é",), "x abé"), (("Qx",), "x abécd")],
)
def test_a_row_ends_as_soon_as_it_has_written_a_stop_text(tokenizer, stop, kept):
    tokenizer = tokenizer()
    script = tokenizer("Qx abécd")["input_ids"][len(tokenizer("Q")["input_ids"]) :]
    model = tiny.reciting(tokenizer, "Q", [*script, tiny.EOS])
    [done] = generate(model, "Q", sampling=Sampling(stop=stop))
    assert (done.text, done.stopped) == (kept, kept == "x abécd")


def test_an_empty_stop_which_would_end_every_row_is_refused():
    with pytest.raises(InterpError, match=r"stop\[1\] cannot be"):
        Sampling(stop=("end", ""))
