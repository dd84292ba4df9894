"""A photo keeps its split and its fold, and its near-copies stay with it."""

import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from sklearn.datasets import load_sample_images

from ensemblelab.images.cache import pixel_keys
from ensemblelab.images.copies import identical_copies, near_copies
from ensemblelab.images.ledger import PLACES, Ledger
from ensemblelab.images.splits import Part, assembled

pytest.importorskip("imagehash")
PHOTOS = [
    Image.fromarray(whole[top : top + 128, left : left + 128])
    for whole in load_sample_images().images
    for top in (150, 280)
    for left in range(100, 400, 40)  # so each overlaps its neighbours
]


def saved_again(photo, quality=70):
    photo.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


@pytest.mark.parametrize(
    "copied",
    [saved_again, lambda p: p.resize((80, 80)).resize(p.size), lambda p: ImageEnhance.Brightness(p).enhance(0.9)],
)
def test_a_photo_and_its_copy_are_one_group_and_no_others_are(copied):
    groups = near_copies(np.stack([*PHOTOS, *map(copied, PHOTOS)]))
    assert groups.tolist() == [*range(len(PHOTOS))] * 2


def test_photos_from_a_fixed_camera_are_not_merged():
    scene, rng = np.asarray(PHOTOS[0]), np.random.default_rng(0)
    with_a_mark = np.stack([scene] * 6)
    for n, image in enumerate(with_a_mark):
        image[20 * n : 20 * n + 8, 60:68] = 255, 0, 255
    grainy = (scene + rng.normal(0, 4, (30, *scene.shape))).clip(0, 255).astype(np.uint8)
    for images in with_a_mark, grainy:
        assert len(set(near_copies(images))) == len(images)


def test_a_copy_of_a_test_photo_is_neither_trained_on_nor_drawn_apart():
    images, labels = np.stack([*PHOTOS, *map(saved_again, PHOTOS)]), np.arange(2 * len(PHOTOS)) % 2
    everything = Part(images, labels, np.arange(len(labels)).astype(str))
    data = assembled("photos", ["a", "b"], {"train": everything}, near_copies, Ledger())
    assert len(set(zip(data.files.astype(int) % len(PHOTOS), data.places, strict=True))) == len(PHOTOS)
    given = {"test": everything.rows(slice(4)), "train": everything.rows(slice(len(PHOTOS), None))}
    assert len(assembled("photos", ["a", "b"], given, near_copies, Ledger()).images) == len(PHOTOS)


@pytest.mark.parametrize("validation", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_no_change_moves_a_photo_and_the_shares_hold(tmp_path, seed, validation):
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(256, size=(300, 4, 4, 1), dtype=np.uint8), np.arange(300) % 3
    first_places = {}
    for turn, size in enumerate(range(60, 301, 40)):
        present = rng.permutation(size)[5:]  # those that are absent now may come back
        labels[rng.choice(present, 3)] = rng.integers(3, size=3)
        part = Part(images[present], labels[present], np.array([f"{turn}-{n}" for n in range(len(present))]))
        ledger = Ledger.read(tmp_path)
        data = assembled("photos", list("abc"), {"train": part}, identical_copies, ledger, validation)
        ledger.write_with(data, tmp_path)
        for key, place in zip(pixel_keys(data.images), data.places, strict=True):
            assert first_places.setdefault(key, place) == place
        assert (data.places[data.splits["test"]] == PLACES["test"]).all()
    np.testing.assert_allclose(np.bincount(data.labels_of("test")) / np.bincount(data.labels), 0.2, atol=0.02)
    assert np.ptp(np.bincount(data.places[data.splits["train"]])) < 12  # of about 60 in each


def test_photos_that_were_all_converted_are_known_by_name(tmp_path):
    def split(photos, suffix):
        part = Part(
            np.stack(photos), np.arange(len(photos)) % 2, np.array([f"{n}{suffix}" for n in range(len(photos))])
        )
        data = assembled("photos", ["a", "b"], {"train": part}, identical_copies, Ledger.read(tmp_path))
        Ledger().write_with(data, tmp_path)
        return {name.removesuffix(suffix): place for name, place in zip(data.files, data.places, strict=True)}

    assert split(PHOTOS, ".heic") == split(list(map(saved_again, PHOTOS)), ".jpg")
