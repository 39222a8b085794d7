import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from itertools import takewhile
from pathlib import Path

import pandas as pd
import pytest

from interp.errors import InterpError
from interp.studies import run_study

# A model with code of its own can tell us where it was loaded, and end its worker's process once.
WITNESS = """
import os
from pathlib import Path
from transformers import LlamaForCausalLM

class Witness(LlamaForCausalLM):
    def __init__(self, config):
        super().__init__(config)
        folder = Path(config.name_or_path)
        with open(folder / "loads.log", "a") as log:
            print(os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"], file=log)
        if (folder / "fuse").exists():
            (folder / "fuse").unlink()
            os._exit(1)
"""
DRIVER = "import sys, interp.studies as s; s.run_study(sys.argv[1], ray=sys.argv[2])"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def cluster():
    """A Ray on loopback with two CPUs and two nominal GPUs: its address, and its environment."""
    with tempfile.TemporaryDirectory() as home:  # A short path, since it holds sockets.
        # Without this file, Ray asks the cloud providers' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        env |= {
            "HOME": home,
            "HF_HOME": home,
            "HF_HUB_OFFLINE": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # Or Ray would report that reporting is off.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only, on any system.
        }
        port = free_port()
        options = f"""--head --block --node-ip-address 127.0.0.1 --port {port} --num-cpus 2
            --num-gpus 2 --include-dashboard false --disable-usage-stats --temp-dir {home}
            --object-store-memory 100000000 --dashboard-agent-listen-port {free_port()}"""
        command = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", *options.split()]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=env, start_new_session=True, **output) as head:
            try:
                said = list(takewhile(lambda line: "runtime started" not in line, head.stdout))
                assert not any("Error" in line for line in said), said
                yield f"127.0.0.1:{port}", env
            finally:
                head.terminate()
                head.wait(60)


@pytest.mark.slow
def test_two_ray_workers_give_the_local_table_and_outlive_a_death(rewrite, cluster, tmp_path):
    study = rewrite(add='[models.late]\nmodel = "late"\ndtype = "float32"\n')
    local = run_study(study, out=tmp_path / "local").table()
    for name in ("early", "late"):
        folder = study.parent / name
        (folder / "witness.py").write_text(WITNESS)
        config = json.loads((folder / "config.json").read_text())
        config["auto_map"] = {"AutoModelForCausalLM": "witness.Witness"}
        (folder / "config.json").write_text(json.dumps(config))
        rewrite(f"[models.{name}]", f'[models.{name}]\ntrust_remote_code = true\ndevice = "cpu"')
    (study.parent / "late" / "fuse").touch()
    rewrite(add='[models.huge]\nmodel = "late"\ndevice_map = "auto"\ngpus = 8\n')

    address, env = cluster
    subprocess.run([sys.executable, "-c", DRIVER, study, address], env=env, check=True, timeout=600)
    table = pd.read_csv(study.parent / "runs" / "study" / "table.csv")

    assert list(table["status"]) == ["done"] * 4 + ["failed"] + ["done"] * 3 + ["failed"] * 4
    assert "Its Ray worker died" in table["error"][4]
    assert table["error"][8:].str.contains("No machine in the cluster has 8 GPUs").all()
    done, columns = table["status"] == "done", ["accuracy", "recovery", "kl_removed", "setting"]
    same = {"check_dtype": False, "atol": 1e-4}
    pd.testing.assert_frame_equal(table[done][columns], local[done[:8]][columns], **same)

    [early], [died, late] = (
        [line.split() for line in (study.parent / name / "loads.log").read_text().splitlines()]
        for name in ("early", "late")
    )
    assert len({early[0], died[0], late[0]}) == 3
    assert {early[1], died[1]} == {"0", "1"}


@pytest.mark.parametrize("address", ["127.0.0.1:{port}", "local", ""])
def test_an_address_with_no_cluster_is_refused_at_once(study, address):
    with socket.socket() as ours:  # Bound, so that nothing else can answer there.
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InterpError, match="start one with `ray start --head`"):
            run_study(study, ray=address.format(port=ours.getsockname()[1]))
    assert not (study.parent / "runs").exists()
