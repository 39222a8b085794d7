import interp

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


def test_every_public_name_loads_and_the_promised_ones_are_functions():
    public = {name: getattr(interp, name) for name in interp.__all__}
    assert all(callable(public[name]) for name in PROMISED)
