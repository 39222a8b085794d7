from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def parts(notebook):
    """The cells under each second-level heading. A heading may start in the middle of a cell."""
    found = []
    for cell in notebook.cells:
        texts = f"\n{cell.source}".split("\n## ") if cell.cell_type == "markdown" else [""]
        for index, text in enumerate(texts):
            if index:
                found.append({"heading": text.splitlines()[0], "text": "", "outputs": []})
            if found:
                found[-1]["text"] += text
                found[-1]["outputs"] += cell.get("outputs", [])
    return found


@each_notebook
def test_a_notebook_is_stored_without_outputs_and_each_part_asks_and_suggests(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert parts(notebook)
    for part in parts(notebook):
        assert "?" in part["heading"]
        assert "**Try this:**" in part["text"], part["heading"]


def test_the_first_audit_is_ten_lines():
    cells = nbformat.read(NOTEBOOKS[0], as_version=4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    assert len(list(filter(str.strip, code.splitlines()))) == 10


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_in_an_empty_folder_and_each_part_draws(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    for part in parts(notebook):
        shown = (output.get("data", {}) for output in part["outputs"])
        assert any("application/vnd.plotly.v1+json" in data for data in shown), part["heading"]
