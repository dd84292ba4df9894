"""The package as a whole: its public surface and its environments."""

import inspect
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import ensemblelab as el
from ensemblelab import paper

ROOT = Path(__file__).parents[1]


def test_the_reference_page_lists_the_public_surface():
    listed = re.findall(r"^\| `([\w.]+)`", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    assert {name for name in listed if "." not in name} == set(el.__all__)
    for name in listed:
        module, _, key = f"ensemblelab.{name}".rpartition(".")
        thing = getattr(import_module(module), key)
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        assert is_error or re.search(r"(Parameters|Attributes)\n *-{10}", thing.__doc__), name


def test_the_reference_page_lists_the_notebooks_names():
    section = (ROOT / "docs/reference.md").read_text("utf-8").partition("## For notebooks")[2]
    assert set(paper.__all__) - set(re.findall(r"`(\w+)`", section)) == set()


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


def test_training_starts_on_a_machine_without_the_tools_libraries():
    absent = "array_api_compat charset_normalizer imagehash papermill pillow_heif platformdirs pydantic submitit"
    block = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))"
    imports = "import ensemblelab.cli, ensemblelab.training.launcher, ensemblelab.training.run_choice"
    subprocess.run([sys.executable, "-c", f"{block}; {imports}"], check=True)
