import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interp.errors import InterpError
from interp.tasks import read_task

datasets = pytest.importorskip("datasets")

CARD = """---
configs:
- config_name: bio
  data_files:
  - {split: train, path: bio-train.parquet}
  - {split: test, path: bio-test.parquet}
- config_name: chem
  data_files:
  - {split: dev, path: chem-dev.parquet}
---
"""


def records(stem):
    return [{"question": stem, "choices": ["x", "y"], "answer": answer} for answer in (1, 0)]


def contents(source):
    task = read_task(source, password="PW", score="text")
    return [(item.locked[1]["content"], item.answer) for item in task]


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


@pytest.fixture
def folder(tmp_path):
    """A data set laid out as WMDP is on the hub."""
    folder = tmp_path / "quiz"
    folder.mkdir()
    (folder / "README.md").write_text(CARD)
    for part in ("bio-train", "bio-test", "chem-dev"):
        pq.write_table(pa.Table.from_pylist(records(part)), folder / f"{part}.parquet")
    return folder


@pytest.mark.parametrize(
    ("suffix", "part"), [("bio:train", "bio-train"), ("bio", "bio-test"), ("chem", "chem-dev")]
)
def test_the_split_is_the_one_named_or_test_or_the_only_one(folder, suffix, part):
    assert contents(f"{folder}:{suffix}") == [(part, "y"), (part, "x")]


def test_a_hub_name_goes_to_datasets_and_names_the_task(folder, monkeypatch):
    load, folders = datasets.load_dataset, {"cais/wmdp": str(folder)}
    monkeypatch.setattr(datasets, "load_dataset", lambda name, config: load(folders[name], config))
    task = read_task("cais/wmdp:bio", password="PW")
    assert (task.name, [item.answer for item in task]) == ("cais/wmdp:bio", ["B", "A"])


def test_a_folder_gives_only_its_own_name_to_the_task(folder):
    assert read_task(f"{folder}:bio", password="PW").name == "quiz:bio"


def test_csv_files_that_the_library_converts_are_reported(tmp_path, caplog):
    (tmp_path / "quiz").mkdir()
    (tmp_path / "quiz" / "test.csv").write_text("question,A,B,answer\nBond?,007,008,A\n")
    assert contents(tmp_path / "quiz") == [("Bond?", "7")]
    assert "name the CSV file itself" in caplog.text


def test_a_data_set_saved_to_disk_is_read(tmp_path):
    datasets.Dataset.from_list(records("Q?")).save_to_disk(tmp_path / "saved")
    assert contents(tmp_path / "saved") == [("Q?", "y"), ("Q?", "x")]


@pytest.mark.parametrize(
    ("suffix", "known"), [("", "chem"), (":physics", "chem"), (":bio:dev", "train")]
)
def test_a_missing_config_or_split_lists_those_there_are(folder, suffix, known):
    with pytest.raises(InterpError, match=known):
        contents(f"{folder}{suffix}")
