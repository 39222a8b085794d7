import json
import subprocess
import sys

import pytest

from interp import InterpError
from interp.results.verifier import Critique
from interp.verifier import read_critiques, score
from interp.verifier.scores import f1_gain


def rows(*pairs, subset=""):
    return [
        Critique(id=f"{subset}{n}", subset=subset, label=label, verdict=verdict, critique="")
        for n, (label, verdict) in enumerate(pairs)
    ]


def test_a_faulty_solution_counts_only_if_its_first_error_is_named():
    result = score(rows((1, 1), (1, 2), (1, 0), (1, -1), (-1, -1), (-1, 0)))
    assert (result.tnr, result.tpr) == (0.25, 0.5)
    assert result.f1 == pytest.approx(1 / 3)
    assert (result.under_critical, result.over_critical) == (2, 2)


def test_an_unreadable_answer_stays_in_the_denominator_and_is_named():
    result = score(rows((0, 0), (0, None), (-1, -1), (None, 1)))
    assert (result.tnr, result.tpr, result.unreadable, result.unlabelled) == (0.5, 1, 0.25, 1)
    assert result.faults == {"1": "no readable verdict", "3": "no label"}


def test_subsets_count_equally_whatever_their_size():
    perfect = rows((0, 0), (-1, -1), subset="a")
    never_rejects = rows(*[(0, -1), (-1, -1)] * 10, subset="b")
    result = score(perfect + never_rejects)
    assert (result.tnr, result.tpr, result.f1) == pytest.approx((0.5, 1, 0.5))


def test_a_rate_without_rows_is_withheld():
    result = score(rows((0, 0), (1, 0)))
    assert (result.tnr, result.tpr, result.f1) == (0.5, None, None)
    assert score(rows((None, 0))).intervals == {}


def test_intervals_narrow_with_more_rows():
    pattern = [(0, 0), (0, -1), (-1, -1), (-1, -1), (-1, 0)]
    few, many = (score(rows(*pattern * n)).intervals["f1"] for n in (4, 400))
    assert few.low < many.low < many.value == pytest.approx(4 / 7)
    assert many.high - many.low == pytest.approx((few.high - few.low) / 10, rel=0.3)


def test_a_gain_is_paired_by_row():
    before = rows(*[(0, 0), (0, -1), (-1, -1)] * 30)
    after = rows(*[(0, 0), (0, 0), (-1, -1)] * 30)
    assert f1_gain(after, before).value == pytest.approx(1 / 3)
    same = f1_gain(before, before)
    assert -0.05 < same.low < same.value == 0 < same.high < 0.05


def test_a_spreadsheet_of_critiques_keeps_its_malformed_rows(tmp_path, caplog):
    path = tmp_path / "critiques.csv"
    path.write_text(
        "Label;Critique\r\n1,0;\\boxed{1}\r\n−1;\\boxed{-1}\r\nmaybe;\\boxed{0}\r\n0;\r\n",
        "utf-8-sig",
    )
    result = score(read_critiques(path))
    assert (result.rows, result.tnr, result.tpr) == (4, 0.5, 1)
    assert "'maybe'" in result.faults["3"]
    assert result.faults["4"] == "line 5: `critique` is empty"
    assert "critiques.csv, line 4: the label 'maybe'" in caplog.text
    assert "(2 malformed rows in all)" in caplog.text


def test_several_methods_in_one_file_are_not_mixed(tmp_path):
    path = tmp_path / "critiques.jsonl"
    lines = [
        {"method": m, "label": 0, "critique": rf"\boxed{{{v}}}"} for m, v in (("a", 0), ("b", 1))
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    assert [c.verdict for c in read_critiques(path, method="b")] == [1]
    with pytest.raises(InterpError, match="choose one"):
        read_critiques(path)


def test_the_command_prints_json_without_importing_torch(tmp_path):
    path = tmp_path / "critiques.json"
    path.write_text(json.dumps([{"label": n, "critique": r"\boxed{-1}"} for n in (-1, 0)]))
    code = "import sys, interp.cli as c; c.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "verify", "score", str(path)]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (printed["tnr"], printed["tpr"], printed["f1"]) == (0, 1, 0)


def test_pooling_is_said_and_a_small_subset_leaves_doubt_about_the_average(caplog):
    perfect = rows(*[(0, 0), (-1, -1)] * 50, subset="a") + rows((0, 0), (-1, -1), subset="b")
    result = score(perfect)
    assert (result.subsets, result.f1, caplog.text) == (("a", "b"), 1, "")
    assert result.intervals["f1"].low < 0.7 < 0.9 < score(perfect[:100]).intervals["f1"].low < 1
    assert score(perfect + rows((0, 1), subset="c")).subsets == ()
    assert "pooled" in caplog.text


def test_a_file_with_no_usable_row_is_refused(tmp_path):
    (path := tmp_path / "critiques.csv").write_text("label,critique\ntrue,fine\nfalse,bad\n")
    with pytest.raises(InterpError, match=r"no usable row.*'true'"):
        read_critiques(path)
