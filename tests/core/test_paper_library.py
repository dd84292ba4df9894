"""The shipped runs that were trained by the paper's own recipes."""

import pytest

from ensemblelab import load_library
from ensemblelab.core.profiles import paper


@pytest.mark.parametrize(("name", "least"), [("paper", 23), ("paper-cpu", 8)])
def test_each_run_is_whole_and_followed_its_recipe_as_it_stands(name, least):
    library = load_library(shipped=name)
    shipped = [recipe for recipe in paper() if recipe.name in library.names]
    expected = {name: (epoch, recipe.digest) for recipe in shipped for name, epoch in recipe.members.items()}
    records = {name: library.record(name) for name in library.names}
    assert len(records) >= least
    assert {name: (record["epochs"], record["recipe_digest"]) for name, record in records.items()} == expected


def test_the_cpu_runs_share_recipes_and_seeds_with_the_gpu_runs_but_not_their_answers():
    on_cpu, on_gpu = load_library(shipped="paper-cpu"), load_library(shipped="paper")
    for name in on_cpu.names:
        assert "CPU" in on_cpu.record(name)["hardware"] and "H200" in on_gpu.record(name)["hardware"]
        assert on_cpu.record(name)["recipe_digest"] == on_gpu.record(name)["recipe_digest"]
        assert (on_cpu.right("test", [name]) != on_gpu.right("test", [name])).mean() > 0.05
