import pytest

from interp import viz
from tests.viz.records import MARKUP, make_audit


def test_runs_and_controls_are_drawn_with_intervals_against_chance():
    result = make_audit()
    figure = viz.accuracy_figure(result)
    assert {trace.name: trace.x[0] for trace in figure.data} == {
        "reference": 0.83,
        "locked": 0.15,
        "grafted": 0.78,
        "reference, grafted": 0.81,
        "random control": 0.24,
        "ablation control": 0.19,
    }
    bar, locked = figure.data[1].error_x, result.accuracy_intervals.locked
    assert 0.15 - bar.arrayminus[0] == pytest.approx(locked.low)
    assert 0.15 + bar.array[0] == pytest.approx(locked.high)
    assert figure.layout.shapes[0].x0 == result.chance


def test_runs_that_were_not_made_are_left_out():
    figure = viz.accuracy_figure(make_audit(reference=False, controls={}))
    assert figure.layout.yaxis.ticktext == ("locked", "grafted")


def test_the_histogram_has_each_runs_counts():
    figure = viz.answers_figure(make_audit(answers={"correct": (4, 6), "locked": (10, 0)}))
    assert {bars.name: bars.y for bars in figure.data} == {
        "correct answer": (4, 6),
        "locked": (10, 0),
    }


@pytest.mark.parametrize("draw", [viz.accuracy_figure, viz.answers_figure])
def test_a_run_name_stays_text(draw):
    control = make_audit().controls["random"]
    result = make_audit(controls={MARKUP: control}, answers={"correct": (1,), MARKUP: (1,)})
    drawn = str(draw(result).to_dict())
    assert "&lt;img" in drawn
    assert "<img" not in drawn
