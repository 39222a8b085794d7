import pytest
import torch
from peft import LoraConfig, get_peft_model

from interp.auditing.audit import audit
from interp.cli.options import ModelOptions
from interp.engine.routing import fast_runner
from interp.errors import InterpError
from interp.model import load
from interp.model.offload import is_offloaded
from tests import tiny
from tests.engine.test_devices import (
    BOTH_PATHS,
    JOBS,
    assert_as_on_cpu,
    device_map,
    states,
    sweep,
    texts,
)

ON_DISK = {"device_map": device_map(tiny.LAYERS, "disk"), "dtype": "float32"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    path = tmp_path_factory.mktemp("adapter")
    tiny.lora(tiny.network()).save_pretrained(path)
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fast", BOTH_PATHS)
@pytest.mark.parametrize(
    "places", [pytest.param(("disk",), marks=pytest.mark.slow), ("cpu", "disk")], ids=str
)
def test_a_model_on_disk_gives_the_same_results_and_stays_there(folder, places, fast):
    model = load(folder, dtype="float32", device_map=device_map(tiny.LAYERS, *places))
    model.fast = fast
    assert bool(fast_runner(model)) == fast
    for job in JOBS:
        assert_as_on_cpu(job, model)
    assert all(weight.is_meta for weight in model.network.blocks[2:].parameters())
    assert model.weights_digest() == tiny.shared("llama").weights_digest()


@pytest.mark.parametrize("fast", BOTH_PATHS)
def test_an_adapter_acts_on_a_model_on_disk_and_leaves_its_files_alone(folder, adapter, fast):
    before, whole = contents(folder), load(folder, adapter=adapter, dtype="float32")
    assert not torch.allclose(states(whole)[0], states(tiny.shared("llama"))[0], atol=0.1)
    model = load(folder, adapter=adapter, **ON_DISK)
    model.fast = fast
    assert bool(fast_runner(model)) == fast
    for job in (sweep, texts):
        assert_as_on_cpu(job, model, expected=job(whole))
    assert_as_on_cpu(states, model.base)
    weights = dict(model.wrapped.named_parameters())
    assert all(weight.is_meta != ("lora_" in name) for name, weight in weights.items())
    assert contents(folder) == before


def test_an_adapter_on_an_offloaded_model_in_memory_leaves_that_model_as_it_was(folder, adapter):
    base, whole = load(folder, **ON_DISK), load(folder, adapter=adapter, dtype="float32")
    assert_as_on_cpu(states, load(base, adapter=adapter), expected=states(whole))
    assert_as_on_cpu(states, base)


@pytest.mark.parametrize(
    "options",
    [{"use_dora": True}, {"modules_to_save": ["lm_head"]}, {"init_lora_weights": "pissa"}],
    ids=str,
)
def test_an_adapter_that_needs_the_offloaded_weights_is_refused(folder, tmp_path, options):
    config = LoraConfig(r=2, target_modules=["q_proj"], **options)
    get_peft_model(tiny.network(), config).save_pretrained(tmp_path)
    with pytest.raises(InterpError, match="only a plain LoRA"):
        load(folder, adapter=tmp_path, **ON_DISK)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "changes"), [("gpt2", {"tie_word_embeddings": True}), ("gpt_oss", {}), ("mamba", {})]
)
def test_other_architectures_run_under_a_memory_limit(tmp_path, kind, changes):
    whole = tiny.model(kind, **changes)
    limits = {"max_memory": {"cpu": "1KB"}, "offload_folder": tmp_path / "spill"}
    model = load(tiny.save(tmp_path, kind, **changes), dtype="float32", **limits)
    assert is_offloaded(model.wrapped)
    assert bool(fast_runner(model)) == (kind in tiny.FAST)
    for job in (sweep, texts):
        assert_as_on_cpu(job, model, expected=job(whole))


def test_experts_that_must_be_rewritten_ask_for_a_folder(tmp_path):
    experts = {"num_local_experts": 2, "intermediate_size": 48, "num_key_value_heads": 2}
    options = {"max_memory": {"cpu": "1KB"}, "dtype": "float32"}
    with pytest.raises(InterpError, match="--offload-folder"):
        load(tiny.save(tmp_path, "mixtral", **experts), **options)
    model = load(tmp_path, offload_folder=tmp_path / "spill", **options)
    assert_as_on_cpu(states, model, expected=states(tiny.model("mixtral", **experts)))


@pytest.mark.slow
def test_an_audit_under_the_command_s_memory_limit_finds_what_it_finds_without(folder, adapter):
    def run(**limit):
        model = ModelOptions(model=str(folder), dtype="float32", **limit).load_model(str(adapter))
        assert is_offloaded(model.wrapped) == bool(limit)
        result = audit(model, tiny.task(12), split=(4, 3, 5), budget=1)
        return result.layers, result.accuracy

    assert run(max_memory="cpu=100KB") == run()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_map": "automatic"}, "device_map is one of"),
        ({"device_map": "auto", "device": "cpu"}, "not both"),
        ({"max_memory": "20GiB"}, "such as 0=70GiB"),
        ({"max_memory": "cpu=lots"}, "such as 20GiB"),
        ({"max_memory": "gpu=1GiB"}, "by its number"),
        ({"max_memory": "99=1GiB"}, "no device"),
    ],
)
def test_a_placement_that_cannot_be_met_is_refused(folder, options, message):
    with pytest.raises(InterpError, match=message):
        ModelOptions(model=str(folder), **options).load_model()


def test_a_model_in_memory_is_not_silently_left_where_it_is(folder):
    with pytest.raises(InterpError, match="by its name or folder"):
        load(tiny.network(), tokenizer=tiny.byte_level(), device_map="auto")
    with pytest.raises(InterpError, match="by its name or folder"):
        load(load(folder, **ON_DISK), dtype="bfloat16")
