import numpy as np
import plotly.io as pio
import pytest

from interp import viz
from interp.errors import InterpError
from tests.viz.records import make_geometry


def test_models_stand_side_by_side_on_shared_scales():
    results = make_geometry(), make_geometry(model="small", layers=(2, 3, 4))
    figure = viz.superposition_figure(*results)
    for result, heatmap, bars in zip(results, figure.data[::2], figure.data[1::2], strict=True):
        np.testing.assert_array_equal(heatmap.z, result.abs_cos)
        np.testing.assert_array_equal(bars.y, result.energy)
        assert heatmap.x == heatmap.y == result.layers
        assert heatmap.coloraxis == "coloraxis"
    assert (figure.layout.coloraxis.cmin, figure.layout.coloraxis.cmax) == (0, 1)
    assert figure.layout.yaxis3.range == figure.layout.yaxis4.range


def test_rank_and_overlap_stand_beside_their_nulls():
    result = make_geometry()
    caption = viz.superposition_figure(result).layout.annotations[0].text
    assert f"<b>{result.effective_rank:.1f}</b> of 16; null 10.2 [8.4, 12.1]" in caption
    assert f"<b>{result.mean_abs_cos:.2f}</b>; null 0.18 [0.12, 0.27]" in caption


def test_stability_is_drawn_by_layer():
    result = make_geometry()
    (line,) = viz.stability_figure(result).data
    assert line.x == result.layers
    np.testing.assert_array_equal(line.y, result.stability)


def test_a_model_name_stays_text():
    result = make_geometry(model="<i>$a$ & %{x}")
    shown = "&lt;i&gt;&#36;a&#36; &amp; &#37;{x}"
    assert shown in viz.superposition_figure(result).layout.annotations[0].text
    assert viz.stability_figure(result).layout.title.subtitle.text == shown


def test_the_theme_is_not_made_the_default():
    assert viz.superposition_figure(make_geometry()).layout.template.layout.plot_bgcolor == "white"
    assert pio.templates.default == "plotly"


def test_no_results_is_an_error():
    with pytest.raises(InterpError, match="at least one"):
        viz.superposition_figure()
