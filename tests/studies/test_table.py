"""The sample is a study's folder as the first version wrote it. Never regenerate it."""

import csv
import io
from pathlib import Path

import pytest

from interp.results.study import Outcome, StudyResult
from interp.studies.settings import read_settings
from interp.studies.sources import digest

SAMPLE = Path(__file__).parents[1] / "samples" / "study-v1"


@pytest.fixture
def sample():
    return StudyResult.open(SAMPLE)


def changed(result, *changes):
    """The sample's first cell, once with each change."""
    cells = tuple(result.cells[0].model_copy(update=change) for change in changes)
    return result.model_copy(update={"cells": cells})


def with_point(outcome, **change):
    points = (outcome.comparison.points[0].model_copy(update=change),)
    comparison = outcome.comparison.model_copy(update={"points": points})
    return outcome.model_copy(update={"comparison": comparison})


def test_a_study_s_folder_opens_with_its_table_and_its_cells(sample):
    table = sample.table()
    assert list(table["status"]) == ["done", "done", "failed", "failed"]
    assert (list(table["recovery"][:2]), table["setting"][0]) == ([1, 0], "layer 2")
    assert sample.csv() == (SAMPLE / "table.csv").read_text()
    assert read_settings(SAMPLE / "study.toml").methods == ("graft", "ablate")
    for cell in sample.cells[:2]:
        kept = Outcome.read(SAMPLE / "cells" / f"{cell.key}.json")
        assert (kept, digest(kept.settings)) == (cell.outcome, cell.key)


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "a;=A1", 'a";"=A1', "a\n=A1", "＝A1"],
)
def test_no_text_becomes_a_formula_however_a_spreadsheet_splits_it(sample, text):
    result = changed(sample, {"model": text, "data": text}, {"outcome": None, "error": text})
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(result.csv()), delimiter=delimiter)
        assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for row in rows for cell in row)
    assert result.table()["model"][0] == text


def test_ordinary_text_and_negative_numbers_are_written_as_they_are(sample):
    [_, row, *_] = csv.DictReader(io.StringIO(sample.csv()))
    assert float(row["recovery_low"]) == pytest.approx(-0.166, abs=1e-3)
    [row] = csv.DictReader(io.StringIO(changed(sample, {"model": 'a-b, "é" = c'}).csv()))
    assert row["model"] == 'a-b, "é" = c'


def test_the_figures_show_each_seed_and_their_mean(sample):
    graft, ablate = (cell.outcome for cell in sample.cells[:2])
    result = changed(
        sample,
        {},
        {"seed": 1, "outcome": ablate},
        {"seed": 2, "outcome": with_point(graft, recovery=None)},
        {"model": "<b>x</b>", "method": "add"},
    )
    figures = result.figures()

    [heatmap] = figures["recovery"].data
    assert (heatmap.x, heatmap.z) == (("graft", "add"), ([0.5, None], [None, 1]))
    assert heatmap.y[1].startswith("&lt;b&gt;x")
    texts = [label.text for label in figures["recovery"].layout.annotations]
    assert texts == ["0.50<br>0.00 to 1.00<br>no gap in 1", "not run", "not run", "1.00"]

    methods, _ = figures["accuracy"].data
    rows = figures["accuracy"].layout.yaxis.ticktext
    dots = [(rows[round(y)], x) for x, y in zip(methods.x, methods.y, strict=True)]
    assert dots == [("graft", 1), ("graft", 0), ("graft", 1), ("add", 1)]
    assert [(trace.name, trace.y) for trace in figures["cost"].data] == [
        ("graft", (1, 0)),
        ("add", (1,)),
    ]
    assert changed(sample, {"outcome": None}).figures() == {}
