import os
import subprocess
import sys
from pathlib import Path

import pytest

from ensemblelab.cli import main

ROOT = Path(__file__).parents[1]


def shared(path):
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"needs ../shared/{path}, which is not part of the repository")
    return found


@pytest.fixture(scope="session")
def author_files():
    return shared("author-resnet32")


@pytest.fixture(scope="session")
def cifar_root(tmp_path_factory):
    if (ROOT / "data/cifar-10-batches-py").exists():
        return ROOT / "data"
    root = tmp_path_factory.mktemp("cifar")
    subprocess.run([sys.executable, shared("cifar10/unpack.py"), root], check=True)
    return root


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Keeps what the tests write out of the user's cache folder, while downloads and fonts are still found there."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(usual / "huggingface"))
    os.environ.setdefault("MPLCONFIGDIR", str(usual / "matplotlib"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        code = main(line.split() if isinstance(line, str) else [str(part) for part in line])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return run
