from types import SimpleNamespace

import pytest

import interp
from tests import tiny


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A model, an adapter and a decision-token graft on disk, and the same in memory."""
    folder = tmp_path_factory.mktemp("saved")
    tiny.lora(tiny.network()).save_pretrained(folder / "adapter", save_embedding_layers=False)
    (edit := tiny.edit(1, 2, positions="decision")).save(folder / "edit.safetensors")
    options = {"adapter": str(folder / "adapter"), "dtype": "float32"}
    path = str(tiny.save(folder / "model"))
    return SimpleNamespace(
        path=path,
        options=options | {"edit": str(folder / "edit.safetensors")},
        model=interp.load(path, **options),
        edit=edit,
    )


@pytest.fixture(scope="session")
def our_answers(saved):
    """What `interp.evaluate` picks for each item. It checks that a tool could not pass without
    the adapter, the edit or its position rule."""

    def picks(task, model, edit):
        runs = (item.probabilities["grafted"] for item in interp.evaluate(model, task, edit).items)
        return [run.index(max(run)) for run in runs]

    def answers(task):
        ours = picks(task, saved.model, saved.edit)
        assert ours != picks(task, tiny.shared("llama"), saved.edit)
        assert ours != picks(task, saved.model, saved.edit.at())
        assert ours != picks(task, saved.model, tiny.edit(1, 2, positions="all"))
        return ours

    return answers
