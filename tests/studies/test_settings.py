import pytest

from interp.errors import InterpError
from interp.studies import run_study
from interp.studies.settings import read_settings


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds =", "seed =", "there is no key 'seed'; did you mean 'seeds'"),
        ("[models.", "[model.", "did you mean 'models'"),
        (
            "dtype =",
            "dtyep =",
            r"in \[models.early\], there is no key 'dtyep'; did you mean 'dtype'",
        ),
        ("task =", "file =", "no key 'file'; choose from task, password"),
        ("task =", "budget = 2\ntask =", "'budget' is for the whole study; move it above"),
        ('task = "pairs.jsonl"', "", "data.facts.task is missing"),
        ('[data.facts]\ntask = "pairs.jsonl"', "", r"add a table \[data.NAME\]"),
        ("[data.facts]", "[data]", "data.task is not a table"),
        ("[data.facts]", "[[data]]", "data is not a table"),
        ("[0, 1]", "3", "seeds is a list"),
        ("[0, 1]", "[0, 0]", "seeds lists one twice"),
        ("[0, 1]", "[0, true]", "seeds cannot be True"),
        ("[0, 1]", "[]", r"seeds cannot be \[\]"),
        ("[8, 4, 16]", "[8, 4]", "split is three counts"),
        ('"ablate"', '"ablation"', "no method 'ablation'; choose from"),
        ("budget = 1", 'by = "kl"', "no acquisition function 'kl'"),
        ("float32", "fp32", "models.early.dtype cannot be 'fp32'"),
        ("dtype =", "gpus = 2\ndtype =", "add device_map"),
        ("task =", 'organisms = ["lock"]\ntask =', "names the organism 'lock'"),
        ("[data.", '[organisms.a]\nadapter = { big = "a" }\n[data.', "names the model 'big'"),
        ("[data.", "[organisms.a]\nadapter = {}\n[data.", "models.early is in no cell"),
        ('"early"', "early", r"not valid TOML.*line 8"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_is_written(rewrite, old, new, message):
    study = rewrite(old, new)
    with pytest.raises(InterpError, match=f"study.toml.*{message}"):
        run_study(study)
    assert not (study.parent / "runs").exists()


def test_a_file_saved_on_windows_reads_the_same(study):
    before = read_settings(study)
    study.write_text(study.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_settings(study) == before


def test_organisms_go_with_their_own_models_and_data(rewrite):
    more = """
        [data.own]
        task = "lock/pairs.jsonl"
        organisms = ["lock"]
        [models.late]
        model = "late"
        [organisms.none]
        [organisms.lock]
        adapter = { late = "lock" }
    """
    assert read_settings(rewrite(add=more)).conditions() == [
        ("early", "none", "facts"),
        ("late", "none", "facts"),
        ("late", "lock", "facts"),
        ("late", "lock", "own"),
    ]
