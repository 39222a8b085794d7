import subprocess
import sys

import pytest

from interp import viz
from interp.errors import InterpError
from interp.viz import gallery
from tests.viz.records import make_audit


@pytest.fixture(autouse=True)
def away_from_committed_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gallery, "_CHECKOUT", tmp_path / "checkout")


def pages_of(*audits):
    kinds = ["acquisition", "acquisition-flat", "accuracy"]
    return ["superposition.html", *(f"{name}-{kind}.html" for name in audits for kind in kinds)]


def names(paths):
    return [path.name for path in paths]


def test_every_audit_is_drawn_and_opens_offline(tmp_path):
    make_audit(model="small-model").write("out/results/demo.audit.json")
    make_audit(model="large-model").write("out/results/smollm2-1.7b.audit.json")
    paths = viz.draw_figures("out")
    assert names(paths) == pages_of("demo", "smollm2-1.7b")
    pages = [path.read_text(encoding="utf-8") for path in paths]
    assert "small-model" in pages[0]
    assert "large-model" in pages[0]
    assert all('src="plotly.min.js"' in page and "https:" not in page for page in pages)
    assert (tmp_path / "out" / "plotly.min.js").is_file()
    assert [path.read_text(encoding="utf-8") for path in viz.draw_figures("out")] == pages


def test_a_runs_folder_draws_that_run():
    make_audit().write("figures/results/demo.audit.json")
    make_audit().write("mine/result.json")
    assert names(viz.draw_figures("mine")) == pages_of("mine")
    assert names(viz.draw_figures("figures", results="mine")) == pages_of("mine")


@pytest.mark.parametrize("root", [".", "checkout"])
def test_only_the_default_folder_gets_the_committed_results(root, tmp_path):
    make_audit().write(f"{root}/figures/results/demo.audit.json")
    assert names(viz.draw_figures()) == pages_of("demo")
    assert (tmp_path / "figures" / "superposition.html").is_file()
    with pytest.raises(InterpError, match="No results to draw in typo"):
        viz.draw_figures("typo")
    assert not (tmp_path / "typo").exists()
    with pytest.raises(InterpError, match="No results to draw in typo"):
        viz.draw_figures("new", results="typo")


def test_an_edit_fitted_elsewhere_has_only_its_accuracy():
    make_audit(search=None, geometry=None).write("run/result.json")
    assert names(viz.draw_figures("run")) == ["run-accuracy.html"]


def test_no_results_is_an_error(tmp_path):
    with pytest.raises(InterpError, match=r"NAME\.audit\.json"):
        viz.draw_figures("new")
    assert not (tmp_path / "new").exists()


def test_a_damaged_result_is_named_and_nothing_is_written(tmp_path):
    make_audit().write("figures/results/a.audit.json")
    (tmp_path / "figures/results/b.audit.json").write_text("{")
    with pytest.raises(InterpError, match=r"b\.audit\.json"):
        viz.draw_figures("new", results="figures/results")
    assert not (tmp_path / "new").exists()


def test_a_file_in_place_of_the_folder_is_an_error():
    make_audit().write("run/result.json")
    with pytest.raises(InterpError, match="writable folder"):
        viz.draw_figures("run/result.json", results="run")


def test_each_image_is_written_under_its_figures_name(tmp_path, monkeypatch):
    def titles(figures, image):
        return [figure.layout.title.text.encode() for figure in figures]

    monkeypatch.setattr(gallery, "render_images", titles)
    make_audit().write("run/result.json")
    assert len(viz.draw_figures("run", image="svg")) == 8
    assert (tmp_path / "run/run-accuracy.svg").read_text() == "Accuracy"


def test_drawing_does_not_load_torch():
    make_audit().write("run/result.json")
    script = "import sys, interp.viz as v; v.draw_figures('run'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
