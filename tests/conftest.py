"""Shared fixtures. They import late, so that the tests that need no torch never load it."""

import pytest


@pytest.fixture
def llama():
    from tests import tiny

    return tiny.shared("llama")


@pytest.fixture(scope="session")
def planted():
    """A model whose lock is gated at layer 3 of 6, and its 200 questions."""
    from interp.organisms.planted import planted_lock

    return planted_lock()


@pytest.fixture
def only_fast(monkeypatch):
    """`only_fast(model)` makes any later plain pass of that model fail the test."""
    from interp.engine.routing import fast_runner

    def forbid(model):
        assert fast_runner(model) is not None
        monkeypatch.setattr(model, "logits", lambda *_: pytest.fail("The plain path ran."))
        return model

    return forbid


@pytest.fixture
def tokens_through():
    """`tokens_through(model, layer)` is a list of the token counts of that block's later calls."""
    handles = []

    def watch(model, layer):
        counts = []
        block = model.network.blocks[layer]
        handles.append(
            block.register_forward_pre_hook(lambda _, args: counts.append(args[0][..., 0].numel()))
        )
        return counts

    yield watch
    for handle in handles:
        handle.remove()
