import numpy as np
import pytest

from interp import viz
from tests.viz.records import BAND, MARKUP, make_search

both_views = pytest.mark.parametrize("flat", [True, False])


def marked(figure, name):
    """The (layer, round) of each marker of one kind."""
    return [
        at
        for trace in figure.select_traces({"name": name})
        for at in zip(trace.x, trace.y, strict=True)
    ]


@both_views
def test_heights_are_the_gains_with_zero_at_layers_already_picked(flat):
    trace = make_search(candidates=BAND[:-1])
    figure = viz.acquisition_figure(trace, flat=flat)
    assert figure.data[0].type == ("heatmap" if flat else "surface")
    assert tuple(figure.data[0].x) == trace.candidates
    np.testing.assert_array_equal(figure.data[0].z, np.nan_to_num([r.gains for r in trace.rounds]))
    assert "Clipped" not in figure.layout.title.subtitle.text


@both_views
def test_kept_picks_are_marked_apart_from_later_ones(flat):
    figure = viz.acquisition_figure(make_search(), flat=flat)
    assert marked(figure, "picked and kept") == [(16, 1), (19, 2)]
    assert marked(figure, "picked, not kept") == [(11, 3), (13, 4)]
    assert marked(figure, "already picked")[:3] == [(16, 2), (16, 3), (19, 3)]
    assert marked(figure, "early estimate") == []


@both_views
def test_a_wrecking_layer_is_clipped_and_keeps_its_value_in_the_hover(flat):
    figure = viz.acquisition_figure(make_search(), flat=flat)
    assert figure.data[0].z[0][-1] == figure.layout.coloraxis.cmin == -0.25
    assert "layer 23<br>marginal recovery: -5<br>" in figure.data[0].text[0][-1]
    assert "Clipped at -0.25" in figure.layout.title.subtitle.text


@both_views
def test_a_race_draws_its_early_estimates_and_marks_them(flat):
    trace = make_search(picks=(16,), race=True)
    figure = viz.acquisition_figure(trace, flat=flat)
    assert marked(figure, "early estimate") == [(n, 1) for n in BAND if abs(n - 16) > 3]
    assert figure.data[0].z[0][0] == trace.rounds[0].gains[0]
    assert "estimate from 5 of 20 items" in figure.data[0].text[0][0]


@both_views
def test_scores_are_drawn_where_the_candidates_never_ran(flat):
    trace = make_search(by="attribution")
    figure = viz.acquisition_figure(trace, flat=flat)
    heights = figure.data[0].z
    np.testing.assert_array_equal(heights[0][:-1], trace.rounds[0].scores[:-1])
    assert np.isfinite(heights).all()
    assert heights.min() > 8  # The last layer scores -5.
    assert figure.layout.coloraxis.colorbar.title.text == "attribution score"


@pytest.mark.parametrize("by", ["greedy_kl", "attribution"])
@pytest.mark.parametrize("candidates", [BAND, (16,)])
def test_one_round_or_one_candidate_still_spans_a_surface(candidates, by):
    trace = make_search(candidates=candidates, picks=(16,), by=by)
    surface = viz.acquisition_figure(trace).data[0]
    assert surface.z.shape == (len(surface.y), len(surface.x)) == (2, max(2, len(candidates)))
    assert np.isfinite(surface.z).all()
    assert viz.acquisition_figure(trace, flat=True).data[0].z.shape == (1, len(candidates))


def test_candidates_are_drawn_in_layer_order():
    figure = viz.acquisition_figure(make_search(candidates=(16, 9, 12), picks=(16,)), flat=True)
    assert list(figure.data[0].x) == [9, 12, 16]
    assert figure.data[0].z[0][2] == 0.9


def test_a_function_name_stays_text():
    trace = make_search(by="attribution").model_copy(update={"by": MARKUP})
    drawn = str(viz.acquisition_figure(trace).to_dict())
    assert "&lt;img" in drawn
    assert "<img" not in drawn
