"""The docs against the product."""

import re
from pathlib import Path

import pytest

import interp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"\d+(?:\.\d+)?")


def examples(page):
    """Each Python block that is followed by its output."""
    return re.findall(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", (ROOT / page).read_text())


@pytest.mark.parametrize(("code", "output"), examples("docs/api.md"), ids=["edit", "organism"])
def test_the_extensions_print_what_the_docs_say(code, output, capsys):
    exec(code, {"__name__": __name__})
    assert capsys.readouterr().out == output


@pytest.mark.slow
def test_the_readme_s_example_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    [(code, output)] = examples("README.md")
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    printed = capsys.readouterr().out
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", output).split()
    # Another CPU rounds differently, which can move an item or two.
    found, shown = ([float(n) for n in NUMBER.findall(text)] for text in (printed, output))
    assert found == pytest.approx(shown, rel=0.05, abs=0.04)


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`(?:interp\.)?(\w+)`", (ROOT / "docs" / "api.md").read_text()))
    assert set(interp.__all__) <= listed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles}


def test_the_readme_lists_every_page_and_notebook():
    readme = PAGES[0].read_text()
    for path in (*PAGES[1:], *(ROOT / "notebooks").glob("*.ipynb")):
        assert f"({path.relative_to(ROOT).as_posix()})" in readme
