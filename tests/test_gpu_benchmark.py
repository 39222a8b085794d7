import re

import pytest
import torch
from transformers import AutoModelForCausalLM

from benchmarks import gpu


@pytest.mark.slow
@pytest.mark.parametrize("max_memory", [None, "cpu=150KB"])
def test_the_benchmark_runs_at_a_tiny_size_and_both_sides_do_the_same_job(max_memory, capsys):
    sizes = {"items": 4, "prompt_tokens": 8, "rounds": 1, "new_tokens": 2}
    gpu.main(gpu.Options(size="tiny", dtype="float32", max_memory=max_memory, **sizes))
    printed = capsys.readouterr().out
    assert float(re.search(r"at most (\S+)", printed)[1]) < 1e-4
    assert (printed.count("| search |"), printed.count("| generation |")) == (4, 2)


@pytest.mark.parametrize(("size", "billions"), [("7b", 7.25), ("32b", 32.76)])
def test_the_configurations_have_the_sizes_that_the_docs_reckon_with(size, billions):
    with torch.device("meta"):
        module = AutoModelForCausalLM.from_config(gpu.configuration(size))
    assert round(module.num_parameters() / 1e9, 2) == billions
