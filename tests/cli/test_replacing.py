"""Which existing files a result may replace."""

import gzip
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from ensemblelab import Ensemble, InputError
from ensemblelab.tool.compare.output import Output
from synthetic import pet_tables

COMPARE = "compare a.csv b.csv --labels y.csv --methods vote"
COMMANDS = {
    "fit": "fit a.csv b.csv --labels y.csv --out",
    "predict": "predict e.json a.csv b.csv --out",
    "submit": "predict e.json a.csv b.csv --like sample.csv --out",
    "report": f"{COMPARE} --report",
    "examples": f"{COMPARE} --examples",
}
NAMES = {"fit": "r.json", "predict": "r.csv", "submit": "r.csv", "report": "r.html", "examples": "r.csv"}


@pytest.fixture(autouse=True)
def pets(cli):
    a, b, y = pet_tables()
    for name, table in {"a": a, "b": b, "y": y, "sample": y.assign(label="cat")}.items():
        table.to_csv(f"{name}.csv", index=False)
    cli("fit a.csv b.csv --labels y.csv --out e.json")


@pytest.mark.parametrize("kind", COMMANDS)
def test_only_what_we_wrote_there_and_nobody_touched_is_replaced_unasked(cli, kind):
    command, path = f"{COMMANDS[kind]} {NAMES[kind]}", Path(NAMES[kind])
    cli(command)
    earlier = path.read_bytes()
    for name, table in zip(("a.csv", "b.csv", "y.csv"), pet_tables(seed=1), strict=True):
        table.to_csv(name, index=False)
    cli(command)
    assert path.read_bytes() != earlier

    for content in earlier, path.read_bytes() + b"my note\n":  # another result that looks like ours, and an edited one
        path.write_bytes(content)
        assert cli(command, status=2).endswith("pass --replace.\n")
        assert path.read_bytes() == content
    cli(f"{command} --replace")
    assert b"my note" not in path.read_bytes()


def test_a_copy_of_our_result_is_not_ours(cli):
    cli(f"{COMMANDS['predict']} p.csv")
    shutil.copy("p.csv", "kept.csv")
    assert "--replace" in cli(f"{COMMANDS['predict']} kept.csv", status=2)


def test_a_file_that_is_edited_while_we_work_is_kept():
    output = Output.claim("p.csv", [".csv"])
    Path("p.csv").write_text("precious")
    with pytest.raises(InputError, match="--replace"):
        output.write_text("ours")
    assert Path("p.csv").read_text() == "precious"


def test_without_a_cache_folder_results_are_written_but_not_replaced(cli, monkeypatch):
    monkeypatch.setattr("ensemblelab.tool.compare.output.user_cache_path", lambda _: Path("a.csv/cache"))
    cli(f"{COMMANDS['predict']} p.csv")
    assert "--replace" in cli(f"{COMMANDS['predict']} p.csv", status=2)


def test_a_result_among_the_members_is_no_member_on_the_second_run(cli):
    Path("val").mkdir()
    for name in "a.csv", "b.csv":
        shutil.copy(name, "val")
    for command in "predict e.json val --out val/p.csv", "compare val --labels y.csv --examples val/p.csv":
        assert cli(command) == cli(command)
    assert "inputs" in cli("predict e.json val --out val/a.csv --replace", status=2)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_an_input_is_never_replaced(cli, command):
    before = Path("a.csv").read_bytes()
    Path("link.csv").symlink_to("a.csv")
    os.link("a.csv", "twin.csv")
    for name in "a.csv", "link.csv", "twin.csv":
        assert "inputs" in cli(f"{command} {name} --replace", status=2)
    assert Path("a.csv").read_bytes() == before


@pytest.mark.parametrize("kind", ["predict", "submit", "examples"])
def test_the_suffix_chooses_a_tables_format(cli, kind):
    for name in "p.csv", "p.TSV", "p.tsv.gz", "p.parquet":
        cli(f"{COMMANDS[kind]} {name}")
    for table in pd.read_table("p.TSV"), pd.read_table("p.tsv.gz"), pd.read_parquet("p.parquet"):
        pd.testing.assert_frame_equal(table, pd.read_csv("p.csv"), check_dtype=False)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
@pytest.mark.parametrize("name", ["r.xlsx", "r.npy", "r.parquet.gz"])
def test_a_format_that_we_do_not_write_is_refused(cli, command, name):
    assert "End it in" in cli(f"{command} {name}", status=2)
    assert not Path(name).exists()


def test_the_name_of_an_archive_compresses_the_table(cli):
    for name in "p.csv", "p.csv.gz", "p.csv.zip":
        cli(f"{COMMANDS['predict']} {name}")
    assert gzip.decompress(Path("p.csv.gz").read_bytes()) == Path("p.csv").read_bytes()
    assert zipfile.Path("p.csv.zip", "p.csv").read_bytes() == Path("p.csv").read_bytes()


def test_an_archive_that_holds_more_than_our_table_is_kept(cli):
    cli(f"{COMMANDS['predict']} p.csv.zip")
    with zipfile.ZipFile("p.csv.zip", "a") as archive:
        archive.writestr("notes.txt", "precious")
    assert "--replace" in cli(f"{COMMANDS['predict']} p.csv.zip", status=2)


def test_python_keeps_to_the_same_rule():
    ensemble = Ensemble.load("e.json")
    Path("config.json").write_text('{"rate": 0.1}')
    with pytest.raises(InputError, match="replace=True"):
        ensemble.save("config.json")
    ensemble.save("config.json", replace=True)
    assert Ensemble.load("config.json").weights == ensemble.weights


def test_a_rerun_removes_what_a_killed_run_left(cli):
    Path(".mine.p.csv").write_text("precious")
    before = set(Path().iterdir())
    die = "import os, sys; from ensemblelab.cli import main; os.fsync = lambda _: os._exit(9); main(sys.argv[1:])"
    subprocess.run([sys.executable, "-c", die, *COMMANDS["predict"].split(), "p.csv"], capture_output=True)
    assert len(set(Path().iterdir()) - before) == 1
    cli(f"{COMMANDS['predict']} p.csv")
    assert set(Path().iterdir()) - before == {Path("p.csv")}
    assert len(pd.read_csv("p.csv")) == 60


def test_a_dash_is_the_standard_output(cli):
    cli(f"{COMMANDS['predict']} p.csv")
    command = [sys.executable, "-m", "ensemblelab", "predict", "e.json", "a.csv", "b.csv", "-o", "-"]
    assert subprocess.run(command, capture_output=True).stdout == Path("p.csv").read_bytes()
