import doctest
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import ensemblelab as el
from ensemblelab.core import store
from ensemblelab.core.library import MissingScores
from ensemblelab.core.profiles import PROFILES
from ensemblelab.tool.scores.problem import library_problem

SHIPPED = el.load_library()


@pytest.mark.parametrize("profile", ["paper", "short", "studies"])
def test_the_shipped_scores_come_from_todays_recipes(profile):
    library = el.load_library(shipped=profile)
    assert library.index.members == {name: r.digest for r in PROFILES[profile]() for name in r.members}
    for member in library.members.values():
        assert member.logits["test"].dtype == np.float16
        assert {"recipe", "seed", "training_loss", "parameters", "flops", "hardware", "seconds", "versions"} <= set(
            member.record
        )


@pytest.mark.parametrize("profile", ["paper", "short"])
def test_a_shipped_library_has_the_papers_shape(profile):
    library = el.load_library(shipped=profile)
    accuracy = dict(zip(library.names, library.right("validation").mean(0), strict=True))
    finished = [name for name in library.names if "-epoch" not in name]
    assert max(accuracy.values()) >= 0.75
    assert set(sorted(finished, key=accuracy.get)[:5]) == {f"googlenet-run{n}" for n in range(5)}
    shallow, deep = (library.record(f"resnet{n}-run0")["recipe"]["architecture"]["depth"] for n in (8, 110))
    assert deep >= 3 * shallow


def test_a_readers_first_calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library = el.load_library("short")
    assert library.folder is None and "short library: 26 members" in repr(library) and len(repr(library)) < 100
    assert (library.logits("test", "nin") == library.logits("test", ["nin"])).all()
    with pytest.raises(MissingScores, match=r"it has .*validation"):
        library.logits("val")
    (tmp_path / "short").mkdir()  # a folder of that name is never passed over, even if it is damaged
    with pytest.raises(el.InputError, match="missing"):
        el.load_library("short")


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
    (truncate, "truncated or damaged"),
    (flip_a_byte, "truncated or damaged"),
    (lambda folder: shutil.copy(store.member_path(folder, "vgg16"), store.member_path(folder, "nin")), "holds 'vgg16'"),
    (lambda folder: rewrite(folder, recipe_digest="0"), "another recipe"),
    (lambda folder: rewrite(folder, labels={"test": "0"}), "another 'test' split"),
    (from_the_future, "version 2"),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, members = tmp_path_factory.mktemp("saved"), {name: SHIPPED.member(name) for name in ("nin", "vgg16")}
    digests = {name: SHIPPED.index.members[name] for name in members}
    el.ScoreLibrary(replace(SHIPPED.index, members=digests), members).save(folder)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "scores")


@pytest.mark.parametrize(("damage", "message"), DAMAGE)
def test_a_bad_score_file_gets_one_message_and_no_table(cli, folder, damage, message):
    damage(folder)
    (line,) = cli("reproduce out --scores scores", status=2).splitlines()
    assert "nin.npz" in line and message in line
    assert not (folder.parent / "out").exists()


@pytest.mark.parametrize(
    "unfinish",
    [
        lambda folder: store.member_path(folder, "nin").unlink(),
        lambda folder: rewrite(folder, recipe_digest="0"),
        lambda folder: rewrite(folder, labels={"test": "0"}),
    ],
    ids=["absent", "an earlier recipe's", "earlier data's"],
)
def test_an_unfinished_member_does_not_stop_the_others(folder, unfinish):
    (folder / "work").mkdir()
    unfinish(folder)
    with pytest.warns(el.EnsembleWarning, match="nin"):
        library = el.load_library(folder)
    assert (library.names, library.unfinished) == (["vgg16"], ["nin"])
    with pytest.raises(MissingScores, match="nin"):
        library.logits("test", ["vgg16", "nin"])


@pytest.mark.parametrize("name", ["quick", "smoke"])
def test_a_library_that_is_not_shipped_gets_the_command_that_makes_it(name):
    with pytest.raises(el.InputError, match=f"train --profile {name}"):
        el.load_library(shipped=name)


OUTSIDE = {split: SHIPPED.logits(split, ["resnet32"])[:, 0] for split in ("validation", "test")}


def test_added_scores_are_stored_in_the_librarys_folder(folder):
    library = el.load_library(folder)
    library.add("outside", OUTSIDE, flops=1e8)
    library.add("outside", OUTSIDE, flops=2e8)  # as when a cell is run again
    library.add("as-probabilities", {split: softmax(logits, 1) for split, logits in OUTSIDE.items()})
    for opened in library, el.load_library(folder):
        assert opened.names == ["nin", "vgg16", "outside", "as-probabilities"]
        assert (opened.logits("test")[:, 2] == OUTSIDE["test"]).all() and opened.record("outside")["flops"] == 2e8
        np.testing.assert_allclose(softmax(opened.logits("test")[:, 3], 1), softmax(OUTSIDE["test"], 1), atol=1e-3)
    result = el.compare(library, methods=["vote"])
    assert "outside" in str(result)


def test_a_shipped_library_keeps_added_scores_in_memory():
    assert el.load_library().add("outside", OUTSIDE).names[-1] == "outside"
    assert "outside" not in el.load_library().names


def test_other_scores_replace_only_an_added_member_and_only_when_asked(folder):
    earlier, halves = el.load_library(folder), {split: logits / 2 for split, logits in OUTSIDE.items()}
    el.load_library(folder).add("outside", OUTSIDE)
    with pytest.raises(el.InputError, match="replace=True"):
        earlier.add("outside", halves)
    earlier.add("outside", halves, replace=True)
    np.testing.assert_allclose(el.load_library(folder).logits("test")[:, 2], halves["test"], atol=1e-6)
    with pytest.raises(el.InputError, match="already holds"):
        earlier.save(folder)


@pytest.mark.parametrize(
    ("name", "scores", "flops", "message"),
    [
        ("nin", OUTSIDE, 1, "its own nin"),
        ("NIN", OUTSIDE, 1, "its own nin"),
        ("../a", OUTSIDE, 1, "name"),
        ("a", OUTSIDE, -1, "flops"),
        ("a", {"validation": OUTSIDE["validation"]}, 1, "test"),
        ("a", OUTSIDE | {"val": OUTSIDE["validation"]}, 1, "'val'"),
        ("a", OUTSIDE | {"test": OUTSIDE["validation"]}, 1, "shape"),
        ("a", OUTSIDE | {"test": OUTSIDE["test"] * np.nan}, 1, "finite"),
        ("a", OUTSIDE | {"test": OUTSIDE["test"] * 1e6}, 1, "float16"),
    ],
)
def test_unusable_scores_are_refused_and_nothing_is_written(folder, name, scores, flops, message):
    before = {path: path.read_bytes() for path in folder.rglob("*.npz")}
    with pytest.raises(el.InputError, match=message):
        el.load_library(folder).add(name, scores, flops, replace=True)
    assert {path: path.read_bytes() for path in folder.rglob("*.npz")} == before


def test_every_split_of_an_added_member_is_read_alike(folder):
    library = el.load_library(folder)
    rounded = {split: softmax(logits, 1).round(2) for split, logits in OUTSIDE.items()}
    library.add("rounded", rounded)
    for split, p in rounded.items():
        np.testing.assert_allclose(softmax(library.logits(split, ["rounded"])[:, 0], 1), p, atol=0.05)
    for scores in rounded | {"test": OUTSIDE["test"]}, {split: p / 2 for split, p in rounded.items()}:
        with pytest.raises(el.InputError, match="sum to 1"):
            library.add("mixed", scores)


@pytest.mark.filterwarnings("error")
def test_ids_are_kept_and_skipped_members_need_no_warning(folder):
    index = store.read_index(folder)
    ids = {"test": np.array([f"cat/{n}.png" for n in range(len(index.labels["test"]))])}
    store.write_index(folder, replace(index, members=index.members | {"later": "0"}, skipped=["later"], ids=ids))
    library = el.load_library(folder).add("outside", OUTSIDE)
    assert library.unfinished == ["later"] and not library_problem(library, "validation").notes
    assert library_problem(el.load_library(folder), "test").rows.ids.tolist() == ids["test"].tolist()


def test_the_manuals_example():
    page = Path(__file__).parents[2] / "docs/score-library.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted > failed == 0
