import sys

import pytest

from interp import viz
from interp.errors import InterpError
from interp.viz.images import render_images
from tests.viz.records import make_audit


@pytest.fixture
def figures():
    return [viz.accuracy_figure(make_audit())]


def test_a_missing_extra_names_the_fix(figures, monkeypatch):
    monkeypatch.setitem(sys.modules, "kaleido", None)
    with pytest.raises(InterpError, match=r"pip install '.\[images\]'"):
        render_images(figures, "png")


def test_a_missing_browser_names_the_fix(figures, monkeypatch, tmp_path):
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "absent"))
    with pytest.raises(InterpError, match="plotly_get_chrome"):
        render_images(figures, "png")


def test_an_unknown_format_lists_the_known_ones(figures):
    with pytest.raises(InterpError, match="png, svg or pdf"):
        render_images(figures, "gif")
