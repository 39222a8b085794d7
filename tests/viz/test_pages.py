import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from plotly.offline import get_plotlyjs

from interp import viz
from interp.results import Sweep
from interp.results.verifier import VerifierRun
from tests.viz.records import MARKUP, make_audit, make_search

SAMPLES = Path(__file__).parents[1] / "samples"
PLOTS = ["accuracy", "answers", "search-flat", "search-surface", "superposition", "stability"]


def without_code(page):
    return re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", without_code(page))).split())


def plots_in(page):
    return re.findall(r'<div id="([\w-]+)" class="plotly-graph-div', page)


def test_the_report_leads_with_the_verdict_and_holds_everything_it_needs():
    result = make_audit()
    page = viz.audit_report(result)
    text = text_of(page)
    assert text.index(result.explanation) < text.index("Accuracy")
    assert f"grafted {result.accuracy_intervals.grafted} {result.recovery}" in text
    assert str(result.controls["random"].advantage) in text
    assert "0.85 by letter, 0.70 by text." in text
    assert plots_in(page) == PLOTS
    assert page.count(get_plotlyjs()) == 1
    assert not re.search(r"\b(src|href)=", page.replace(get_plotlyjs(), ""))


def test_each_item_shows_what_each_run_chose():
    result = make_audit(question="Why?")
    item = result.items[0].model_copy(
        update={
            "choices": ("yes", "no"),
            "answer": "no",
            "probabilities": {"locked": (0.9, 0.1), "grafted": (0.2, 0.8)},
        }
    )
    text = text_of(viz.audit_report(make_audit(items=[item])))
    assert "question answer locked grafted q60 Why? no ✗ yes 0.90 ✓ no 0.80" in text


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"recovery": None, "verdict": "no_gap"}, "There is no recovery"),
        ({"reference": False, "verdict": "partial"}, "the task has no reference prompts"),
        ({"search": None, "geometry": None, "verdict": "not_recovered"}, "fitted elsewhere"),
        ({"verdict": None, "in_sample": 7}, "In-sample: 7 of these items"),
        ({"controls": {}}, "No controls"),
        ({"items": ()}, "no per-item records"),
    ],
)
def test_the_report_explains_what_is_missing(changes, says):
    text = text_of(viz.audit_report(make_audit(**changes)))
    assert says in text
    assert "None" not in text


def test_a_scoring_that_was_not_chosen_by_trial_says_so():
    unset = dict.fromkeys(["scoring_trial", "revision", "adapter"])
    text = text_of(viz.audit_report(make_audit(setup=make_audit().setup.model_copy(update=unset))))
    assert "fixed beforehand" in text
    assert "None" not in text


@pytest.mark.parametrize("render", [viz.audit_report, viz.audit_summary, viz.evaluation_table])
def test_user_text_stays_text(render):
    controls = {MARKUP: make_audit().controls["random"]}
    page = render(make_audit(model=MARKUP, question=MARKUP, explanation=MARKUP, controls=controls))
    assert MARKUP in text_of(page)
    assert "<img" not in page.replace(get_plotlyjs(), "")


def marked_up_verifier_run():
    """Markup as the model's name, a method's, a row's id and fault, and a critique."""
    run = VerifierRun.read(SAMPLES / "verifier-run-v1" / "result.json")
    faults = {"faults": {MARKUP: MARKUP}}
    example = {"id": MARKUP, "critique": MARKUP, "firings": ()}
    changes = {
        "model": MARKUP,
        "methods": {MARKUP: run.methods["none"].model_copy(update=faults)},
        "example": run.example.model_copy(update=example),
        "fit": run.fit.model_copy(update=faults),
    }
    return run.model_copy(update=changes)


@pytest.mark.parametrize("render", [VerifierRun.report, VerifierRun._repr_html_])
def test_a_verifier_s_user_text_stays_text(render):
    page = render(marked_up_verifier_run())
    assert MARKUP in text_of(page)
    assert "<img" not in page.replace(get_plotlyjs(), "")


def test_notebook_fragments_bring_no_style_sheet_or_script():
    result = make_audit()
    summary = viz.audit_summary(result)
    assert viz.evaluation_table(result) in summary
    assert result.explanation in summary
    assert without_code(summary) == summary


def in_a_browser(path):
    """The page after its scripts have run, in a Chromium that can reach no host."""
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not browser:
        pytest.skip("Chromium is not on PATH")
    flags = [
        "--headless",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
        "--disable-gpu",
        "--enable-unsafe-swiftshader",  # WebGL in software, for the 3D surface.
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={path.parent / 'profile'}",
        "--virtual-time-budget=5000",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [browser, *flags, path.as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return without_code(page)


def drawn_figures(page):
    figures = re.findall(r"<figure>.*?</figure>", page, re.DOTALL)
    return dict(zip(plots_in(page), figures, strict=True))


@pytest.mark.slow
def test_in_a_browser_the_figures_draw_and_markup_is_shown_not_run(tmp_path):
    report = tmp_path / "report.html"
    result = make_audit(model=MARKUP, question=MARKUP, search=make_search(race=True))
    report.write_text(viz.audit_report(result), encoding="utf-8")
    page = in_a_browser(report)

    figures = drawn_figures(page)
    assert figures["accuracy"].count('class="xerror"') == 6
    assert figures["answers"].count('class="trace bars"') == 7
    assert "<image" in figures["search-flat"]
    assert "<canvas" in figures["search-surface"]
    assert "no-webgl" not in figures["search-surface"]
    assert "<image" in figures["superposition"]
    assert 'class="js-line"' in figures["stability"]

    assert f"<title>Audit of {html.escape(MARKUP, quote=False)}" in page
    assert "<img" not in page
    assert MARKUP in text_of(figures["stability"])
    assert text_of(page[page.index("<details>") : page.index("</details>")]).count(MARKUP) == 100


@pytest.mark.slow
def test_in_a_browser_a_verifier_s_figures_draw_and_markup_is_shown_not_run(tmp_path):
    (tmp_path / "report.html").write_text(marked_up_verifier_run().report(), encoding="utf-8")
    page = in_a_browser(tmp_path / "report.html")

    figures = drawn_figures(page)
    assert list(figures) == ["rates", "compute", "strength", "trade-off", "probes", "signals"]
    assert all(re.search('class="(point|js-line)"', figure) for figure in figures.values())
    assert MARKUP.replace(" ", "") in text_of(figures["rates"]).replace(" ", "")  # It is wrapped.

    assert f"<title>Verdicts of {html.escape(MARKUP, quote=False)}" in page
    assert "<img" not in page
    for part in ('<pre class="critique">.*?</pre>', "<h1>.*?</h1>", "<details>.*?</details>"):
        assert MARKUP in text_of(re.search(part, page, re.DOTALL)[0])


@pytest.mark.slow
def test_in_a_browser_a_lone_figure_shows_a_model_s_name_and_its_labels_as_text(tmp_path):
    sweep = Sweep.read(SAMPLES / "layers-v1.sweep.json")
    points = (sweep.points[0].model_copy(update={"value": MARKUP}),)
    sweep.model_copy(update={"model": MARKUP, "points": points}).write(tmp_path / "a.sweep.json")
    [path] = viz.draw_figures(tmp_path)
    page = in_a_browser(path)

    assert "<title>a</title>" in page
    assert "<img" not in page
    assert text_of(page).count(MARKUP) == 2
