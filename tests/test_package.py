"""The package as a whole: its public surface, its released imports, and its environments."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
import warnings
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import ensemblelab as el

ROOT = Path(__file__).parents[1]
RELEASE = "7782281"


def git(*arguments):
    try:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs git and commit {RELEASE}")


def definitions(source):
    """Each public name that a module defines, with its function's parameters or None."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef):
            yield node.name, [argument.arg for argument in node.args.args]
        elif isinstance(node, ast.ClassDef):
            yield node.name, None
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stored = [n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
            yield from ((n.id, None) for n in stored if n.col_offset < node.value.col_offset)


def parameters_of(function):
    return list(inspect.signature(function).parameters)


def test_every_released_name_is_still_there_with_its_parameters():
    paths = git("ls-tree", "-r", "--name-only", RELEASE, "lib").split()
    broken, checked = [], 0
    for path in (path for path in paths if path.endswith(".py") and "__main__" not in path):
        name = path.removeprefix("lib/").removesuffix(".py").replace("/", ".").removesuffix(".__init__")
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            module = import_module(name)
            for key, parameters in definitions(git("show", f"{RELEASE}:{path}")):
                if key.startswith("_"):
                    continue
                checked += 1
                if not hasattr(module, key):
                    broken.append(f"{name}.{key}")
                elif parameters and parameters_of(getattr(module, key))[: len(parameters)] != parameters:
                    broken.append(f"{name}.{key}{parameters}")
    assert checked > 300 and broken == []


@pytest.mark.parametrize(
    ("line", "home"),
    [
        ("from ensemblelab.library import load_library", "ensemblelab.scores.library"),
        ("from ensemblelab.ensembles.base import check_option", "ensemblelab.errors.check_option"),
    ],
)
def test_an_old_import_names_the_new_home(line, home):
    result = subprocess.run([sys.executable, "-c", line], capture_output=True, text=True, check=True)
    assert "DeprecationWarning" in result.stderr and f"has moved to {home}." in result.stderr


def test_the_reference_page_lists_the_public_surface():
    listed = re.findall(r"^\| `([\w.]+)`", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    assert {name for name in listed if "." not in name} == set(el.__all__)
    for name in listed:
        module, _, key = f"ensemblelab.{name}".rpartition(".")
        thing = getattr(import_module(module), key)
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        assert is_error or re.search(r"(Parameters|Attributes)\n *-{10}", thing.__doc__), name


def test_the_lock_file_pins_every_dependency_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = [line for line in (ROOT / "requirements.lock").read_text().splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    for group in project["dependencies"], *project["optional-dependencies"].values():
        for wanted in map(Requirement, group):
            assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_the_conda_environment_mirrors_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    extras = [name for names in project["project"]["optional-dependencies"].values() for name in names]
    wanted = [*project["project"]["dependencies"], *extras, *project["build-system"]["requires"], "pip", "editables"]
    in_conda = {"matplotlib": "matplotlib-base", "torch": "pytorch", "jupyter-client": "jupyter_client"}
    renamed = {re.sub(r"^[\w-]+", lambda name: in_conda.get(name[0], name[0]), line) for line in wanted}
    listed = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert set(listed) == renamed | {"python" + project["project"]["requires-python"]}
