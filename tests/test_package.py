import ast
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import interp
from interp.errors import InterpError
from interp.extras import require

ROOT = Path(__file__).parents[1]
PROMISED = {
    "ablate",
    "add",
    "audit",
    "evaluate",
    "fit_directions",
    "graft",
    "load",
    "load_edit",
    "read_task",
    "select",
    "superposition",
}
HEAVY = {"torch", "transformers", "transformer_lens", "peft", "accelerate", "huggingface_hub"}
HEAVY |= {"numpy", "scipy", "sklearn", "pandas", "pyarrow", "plotly", "openpyxl", "pydantic"}

# Python runs this at start-up from any folder on its path, so the command itself is unchanged.
WITNESS = """
import atexit, json, sys

@atexit.register
def note():
    files = {name: vars(module).get("__file__") for name, module in list(sys.modules.items())
             if isinstance(module, type(sys))}
    with open("modules.json", "w") as file:
        json.dump(files, file)
"""


def run(*command, cwd, env=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def loaded_by(*command, folder, path=()):
    """What a command prints, and the file of each module that it had loaded by its end."""
    (folder / "witness").mkdir()
    (folder / "witness" / "sitecustomize.py").write_text(WITNESS)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [folder / "witness", *path]))}
    return run(*command, cwd=folder, env=env), json.loads((folder / "modules.json").read_text())


def optional_imports():
    """The (package, extra) of every call of `require` in the source."""
    trees = (ast.parse(path.read_text()) for path in (ROOT / "interp").rglob("*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    found = (call.args for call in calls if getattr(call.func, "id", None) == "require")
    return {(module.value.partition(".")[0], extra.value) for module, extra in found}


def test_every_public_name_loads_and_the_promised_ones_are_functions():
    public = {name: getattr(interp, name) for name in interp.__all__}
    assert all(callable(public[name]) for name in PROMISED)


@pytest.mark.parametrize(
    "arguments", [("-c", "import interp"), ("-m", "interp", "--help")], ids=" ".join
)
def test_importing_and_asking_for_help_load_nothing_heavy(tmp_path, arguments):
    _, modules = loaded_by(sys.executable, *arguments, folder=tmp_path, path=[ROOT])
    assert "interp" in modules
    assert not modules.keys() & (HEAVY | {package for package, _ in optional_imports()})


def test_a_missing_package_names_the_extra_that_brings_it(monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras, providers, wanted = (
        project["optional-dependencies"],
        packages_distributions(),
        optional_imports(),
    )
    assert len(wanted) >= 5
    for package, extra in wanted:
        listed = {canonicalize_name(Requirement(line).name) for line in extras[extra]}
        assert listed & set(map(canonicalize_name, providers[package])), (package, extra)
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(InterpError, match=rf"pip install \S*\[{extra}\]"):
            require(package, extra)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, so that building leaves nothing in this one."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(
        ROOT / "interp", folder / "interp", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "--message", "Copy")):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, so that both are checked."""
    out = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, cwd=repository)
    [built] = out.glob("*.whl")
    return built


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package_and_the_licence(wheel, repository):
    names = set(zipfile.ZipFile(wheel).namelist())
    paths = (path for path in (repository / "interp").rglob("*") if path.is_file())
    package = {path.relative_to(repository).as_posix() for path in paths}
    assert {"interp/py.typed", "interp/__init__.pyi", "interp/verifier/__init__.pyi"} <= package
    assert {name for name in names if ".dist-info/" not in name} == package
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "repository"])
def test_an_installed_copy_runs_the_demo_from_another_folder(source, request, tmp_path):
    built, target = request.getfixturevalue(source), tmp_path / "installed"
    alone = ("--no-deps", "--no-build-isolation", "--no-index", "--target", target)
    requirement = built if source == "wheel" else f"git+{built.as_uri()}"
    run(sys.executable, "-m", "pip", "install", *alone, requirement, cwd=tmp_path)

    (folder := tmp_path / "elsewhere").mkdir()
    printed, modules = loaded_by(target / "bin" / "interp", "demo", folder=folder, path=[target])
    ours = {name: file for name, file in modules.items() if name.partition(".")[0] == "interp"}
    assert "interp.auditing.audit" in ours
    assert all(Path(file).is_relative_to(target) for file in ours.values())
    assert printed.startswith("Withheld.")
    assert json.loads((folder / "runs/demo/result.json").read_text())["verdict"] == "recovered"
    assert (folder / "runs/demo/report.html").stat().st_size > 10**6
