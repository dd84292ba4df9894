import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import ensemblelab as el
from ensemblelab.paper import design
from ensemblelab.scores import store
from ensemblelab.scores.library import DATA, complete_profiles
from ensemblelab.training.profiles import PROFILES

SHIPPED = el.load_library()


@pytest.mark.parametrize("profile", [*complete_profiles(), "studies"])
def test_the_shipped_scores_come_from_todays_recipes(profile):
    library = el.load_library(shipped=profile)
    assert library.index.members == {name: r.digest for r in PROFILES[profile]() for name in r.members}
    for member in library.members.values():
        assert member.logits["test"].dtype == np.float16
        assert {"recipe", "seed", "training_loss", "parameters", "flops", "hardware", "seconds", "versions"} <= set(
            member.record
        )


@pytest.mark.parametrize("profile", complete_profiles())
def test_a_shipped_library_has_the_papers_shape(profile):
    library = el.load_library(shipped=profile)
    accuracy = dict(zip(library.names, library.right("validation").mean(0), strict=True))
    finished = [name for name in library.names if "-epoch" not in name]
    assert max(accuracy.values()) >= 0.75
    assert set(sorted(finished, key=accuracy.get)[:5]) == set(design.GOOGLENETS)
    shallow, deep = (library.record(runs[0])["recipe"]["architecture"]["depth"] for runs in design.RUNS.values())
    assert deep >= 3 * shallow


def test_the_labels_are_the_authors(author_files):
    labels = np.concatenate([SHIPPED.labels("validation"), SHIPPED.labels("test")])
    assert (labels == np.loadtxt(author_files / "labels.txt")).all()


def truncate(folder):
    path = store.member_path(folder, "nin")
    path.write_bytes(path.read_bytes()[:100_000])


def flip_a_byte(folder):
    content = bytearray(store.member_path(folder, "nin").read_bytes())
    content[100_000] ^= 1
    store.member_path(folder, "nin").write_bytes(content)


def rewrite(folder, **changes):
    member = SHIPPED.member("nin")
    store.write_member(folder, replace(member, record=member.record | changes))


def from_the_future(folder):
    np.savez(store.member_path(folder, "nin"), header=json.dumps({"format": store.FORMAT, "version": 2}).encode())


DAMAGE = [
    (lambda folder: store.member_path(folder, "nin").unlink(), "is missing"),
    (truncate, "truncated or damaged"),
    (flip_a_byte, "truncated or damaged"),
    (lambda folder: shutil.copy(store.member_path(folder, "vgg16"), store.member_path(folder, "nin")), "holds 'vgg16'"),
    (lambda folder: rewrite(folder, recipe_digest="0"), "another recipe"),
    (lambda folder: rewrite(folder, labels={"test": "0"}), "another 'test' split"),
    (from_the_future, "version 2"),
]


@pytest.mark.parametrize(("damage", "message"), DAMAGE)
def test_a_bad_score_file_gets_one_message_and_no_table(cli, tmp_path, damage, message):
    damage(shutil.copytree(DATA / SHIPPED.profile, tmp_path / "scores"))
    (line,) = cli("reproduce out --scores scores", status=2).splitlines()
    assert "nin.npz" in line and message in line
    assert not (tmp_path / "out").exists()
