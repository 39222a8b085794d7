import numpy as np
import plotly.graph_objects as go
import pytest

from interp.results.circuits import Coordinates, LogitLens, Patching, Readers, Writers

NAN = float("nan")
TYPED = "<b>$x$"
SHOWN = "&lt;b&gt;&#36;x&#36;"

SPLIT = {
    "model": TYPED,
    "items": 1,
    "values": [[1, -3, 4], [0, 2, 0.5]],
    "margins": [[NAN] * 3] * 2,
}
WRITERS = Writers(**SPLIT, layers=(0, 1), paired=False, embedding=0.5, biases=0, edits=0, total=5)
READERS = Readers(**SPLIT, layers=(5, 6), edited=(4,), direct=0.25, total=5, gap=2)
COORDINATES = Coordinates(
    model=TYPED,
    tokens=(" a", TYPED, " a"),
    values=[[0, 0, 0], [2, 4, 6]],
    reference=[0, 6],
    locked=[0, 2],
)
LENS = LogitLens(
    model=TYPED,
    layers=(3,),
    promoted=((TYPED, "\n"),),
    suppressed=(("x", "y"),),
    promoted_logits=[[2, 1]],
    suppressed_logits=[[-3, -1]],
)
PATCHING = Patching(
    model=TYPED,
    item=TYPED,
    into="reference",
    layers=(0, 2),
    tokens=("Q", TYPED, " Why", "?"),
    partners=("Q", None, "Why", "?"),
    shared=1,
    effects=[[0, NAN, 0.5, 0], [0, NAN, 0, 1]],
    gap=3,
)


@pytest.mark.parametrize(
    "result", [WRITERS, READERS, COORDINATES, LENS, PATCHING], ids=lambda r: type(r).__name__
)
def test_a_result_draws_the_same_from_its_file_with_text_as_typed(result, tmp_path):
    result.write(tmp_path / "result.json")
    again = type(result).read(tmp_path / "result.json")
    figure = again.figure()
    assert type(figure) is go.Figure
    assert figure.to_json() == result.figure().to_json()
    assert figure.layout.xaxis.title.text
    assert figure.layout.yaxis.title.text
    assert SHOWN in figure.layout.title.subtitle.text
    assert TYPED not in str(figure.to_dict())
    assert str(again) == repr(result)


def test_components_rank_by_size_and_are_named_by_their_own_layers():
    assert READERS.top(3) == {"MLP 5": 4, "5.1": -3, "6.1": 2}
    assert READERS.top(1, mlps=False) == {"5.1": -3}
    heatmap, bars = READERS.figure().data
    assert dict(zip(bars.y, bars.x, strict=True)) == READERS.top()
    assert heatmap.text[1][2] == "MLP 6"


def test_the_parts_name_what_is_left():
    assert WRITERS.parts == {"heads": 0, "MLPs": 4.5, "embedding": 0.5}
    assert READERS.unexplained == 0.25


def test_repeated_tokens_keep_their_own_columns_and_a_layer_without_a_direction_is_blank():
    figure = COORDINATES.figure()
    assert figure.data[0].x == (0, 1, 2)
    assert figure.layout.xaxis.ticktext == ("·a", SHOWN, "·a")
    np.testing.assert_array_equal(figure.data[0].z, [[NAN] * 3, [0, 0.5, 1]])


def test_one_vector_s_coordinates_are_not_coloured_by_the_first_token():
    changes = {"reference": None, "locked": None, "values": np.array([[900.0, 2, -3]])}
    assert COORDINATES.model_copy(update=changes).figure().layout.coloraxis.cmax == 3


def test_patching_starts_where_the_prompts_part_and_names_unlike_partners():
    assert PATCHING.figure().layout.xaxis.ticktext == (SHOWN, "·Why ← Why", "?")
