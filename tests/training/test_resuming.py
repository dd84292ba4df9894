"""Real processes, really killed."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

import ensemblelab as el
import tiny
from ensemblelab.training.launcher import train
from ensemblelab.training.processes import process_context
from ensemblelab.training.slurm import Slurm

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@pytest.fixture(scope="module", autouse=True)
def child_processes():
    with pytest.MonkeyPatch.context() as patch:
        folders = Path(el.__file__).parents[1], *Path(__file__).parents[:2]
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
        yield
        signal.signal(signal.SIGINT, inherited)


def launch(folder):
    command = [sys.executable, tiny.__file__, folder]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    )


def finish(folder):
    outcome = tiny.train(folder, tiny.SLOW)
    assert (outcome.failures, outcome.unfinished) == ({}, [])


def wait_for(path):
    deadline = time.time() + 300
    while not path.exists():
        assert time.time() < deadline, f"{path} never appeared"
        time.sleep(0.01)


def bits(folder):
    library = el.load_library(folder)
    curves = [library.record(name)["curve"]["training_loss"] for name in library.names]
    return library.logits("validation").tobytes(), library.logits("test").tobytes(), curves


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    finish(folder)
    return bits(folder)


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    process = launch(folder)
    wait_for(folder / "work/resnet.previous.npz")
    process.kill()  # the launcher alone: its workers must follow it
    process.communicate(timeout=60)
    assert not (folder / "members/resnet.npz").exists()
    return folder


def test_a_killed_run_resumes_to_the_same_bits(unbroken, killed, tmp_path):
    early = shutil.copytree(killed, tmp_path / "out") / "members/resnet-epoch10.npz"
    before = early.stat().st_ino
    finish(tmp_path / "out")
    assert bits(tmp_path / "out") == unbroken
    assert early.stat().st_ino == before  # so it did not start again


def test_a_truncated_checkpoint_gives_the_same_bits(unbroken, killed, tmp_path):
    shutil.copytree(killed, tmp_path / "out")
    os.truncate(min((tmp_path / "out/work").glob("resnet.[cp]*.npz")), 1000)
    with pytest.warns(UserWarning, match="damaged"):
        tiny.train_slow_here(tmp_path / "out")
    assert bits(tmp_path / "out") == unbroken


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["from-a-terminal", "to-the-launcher"])
def test_ctrl_c_stops_every_run_and_keeps_the_checkpoints(unbroken, tmp_path, send):
    process = launch(tmp_path)
    wait_for(tmp_path / "work/resnet.previous.npz")
    send(process.pid, signal.SIGINT)
    process.communicate(timeout=60)  # ends only once every worker has closed the pipe
    assert process.returncode and not (tmp_path / "members/resnet.npz").exists()
    assert list((tmp_path / "work").glob("resnet.[cp]*.npz"))
    finish(tmp_path)
    assert bits(tmp_path) == unbroken


def test_ctrl_c_stops_a_wave_of_threads(tmp_path):
    script = (
        "import sys, tiny; from dataclasses import replace; from pathlib import Path\n"
        "wave = [replace(recipe, epochs=5000, checkpoints=()) for recipe in tiny.SLOW]\n"
        "tiny.train_here(Path(sys.argv[1]), wave)"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stderr=subprocess.PIPE, text=True) as process:
        try:
            for name in "resnet", "nin":
                wait_for(tmp_path / f"work/{name}.previous.npz")
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert len(list((tmp_path / "work").glob("*.checkpoint.npz"))) == 2


def test_two_processes_on_one_folder(unbroken, tmp_path):
    with ProcessPoolExecutor(2, process_context("cpu")) as pool:
        printed = "".join(pool.map(tiny.train_slow_here, [tmp_path] * 2))
    assert bits(tmp_path) == unbroken
    assert printed.count("finished, validation") == len(tiny.SLOW)


def dies_once(root):
    with suppress(FileNotFoundError):
        if os.getpid() != int((root / "launcher").read_text()):
            (root / "launcher").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
    return tiny.digits()


def test_a_killed_worker_costs_only_its_own_run(tmp_path):
    (tmp_path / "launcher").write_text(str(os.getpid()))
    settings = replace(tiny.SETTINGS, data=tmp_path, load=dies_once)
    outcome = train("tiny", [tiny.BRIEF, tiny.NIN], tmp_path, settings, at_once=1)
    assert list(outcome.failures) == outcome.unfinished == ["nin"]


def slurm_is_up():
    return shutil.which("sinfo") and os.environ.get("SLURM_CONF") and subprocess.run(["sinfo"]).returncode == 0


needs_slurm = pytest.mark.skipif(not slurm_is_up(), reason="needs a running Slurm: see scripts/local-slurm")


@needs_slurm
def test_slurm_requeues_a_preempted_job_from_its_checkpoint(tmp_path):
    recipes = [replace(tiny.RESNET, epochs=40, checkpoints=(5,)), tiny.NIN]
    cluster, early = Slurm("local", minutes=10, gpus=0, cpus=1), tmp_path / "slurm/members/resnet-epoch5.npz"
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(train, "tiny", recipes, tmp_path / "slurm", tiny.SETTINGS, slurm=cluster)
        wait_for(tmp_path / "slurm/work/resnet.previous.npz")
        before = early.stat().st_ino
        job = next((tmp_path / "slurm/work/slurm").glob("*_1_submitted.pkl")).name.removesuffix("_submitted.pkl")
        subprocess.run(["scancel", "--signal=USR2", job], check=True)  # what Slurm sends before it pre-empts
        while not outcome.done():  # a requeued job would otherwise wait two minutes
            subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], capture_output=True)
            time.sleep(1)
    assert (outcome.result().failures, outcome.result().unfinished) == ({}, [])
    assert "Requeued job" in (tmp_path / f"slurm/work/slurm/{job}_0_log.out").read_text()
    assert early.stat().st_ino == before
    train("tiny", recipes, tmp_path / "local", tiny.SETTINGS, at_once=os.cpu_count())
    assert bits(tmp_path / "slurm") == bits(tmp_path / "local")


@needs_slurm
def test_ctrl_c_cancels_the_slurm_jobs(tmp_path, cifar_root):
    flags = "--cluster slurm --partition local --gpus 0 --cpus 1 --slurm comment=ctrl-c"
    flags += f" --data {cifar_root} --out {tmp_path}"
    command = [sys.executable, "-m", "ensemblelab", "train", "--profile", "quick", *flags.split()]

    def waiting():
        return subprocess.check_output(["squeue", "-h", "-t", "PD,R", "-o", "%k"], text=True).count("ctrl-c")

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "Submitted" in line)
        submitted = waiting()
        process.send_signal(signal.SIGINT)
        assert "Cancelled Slurm job" in process.stdout.read() and process.wait() == 130
    assert submitted > 0 == waiting()
