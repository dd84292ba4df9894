"""Users' images reach the network as a person sees them, and no copy crosses a split."""

import shutil
import struct
import zlib
from http.client import IncompleteRead
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import ensemblelab as el
from ensemblelab.images import datasets, files
from ensemblelab.images.cache import read_cache
from ensemblelab.images.datasets import Loader
from ensemblelab.images.files import format_for, read_images
from ensemblelab.images.finding import images_under

MARK = np.zeros((6, 10), bool)
MARK[1:5, 2], MARK[4, 2:8] = True, True


def read(folder, *images, suffix="png", **options):
    paths = [folder / f"{number}.{suffix}" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path, **options)
    return read_images(folder, paths, format_for(paths, None, None, draft=False))


def save(images, folder, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (Path(folder) / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder) / f"{label}/{number}.png")


def noise(count, side=8):
    return np.random.default_rng(0).integers(256, size=(count, side, side), dtype=np.uint8)


def split_contents(data):
    return [set(map(bytes, data.images[data.splits[split]])) for split in ("train", "validation", "test")]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_a_drawing_on_nothing_is_laid_on_a_background_that_shows_it(tmp_path, mode, ink, paper):
    if mode == "P":
        image = Image.fromarray(MARK.astype(np.uint8)).convert("P")
        image.putpalette([ink] * 6)
        image.info["transparency"] = 0
    else:
        image = Image.fromarray(np.uint8(np.dstack([np.full(MARK.shape, ink), 255 * MARK]))).convert(mode)
    assert (read(tmp_path, image)[0] == np.where(MARK, ink, paper)[..., None]).all()


def test_half_transparent_pixels_are_blended(tmp_path):
    assert read(tmp_path, Image.new("RGBA", (2, 2), (200, 0, 0, 102)))[0, 0, 0].tolist() == [233, 153, 153]


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "stored_turns"), [(6, 1), (8, 3), (3, 2)])
def test_sizes_are_counted_after_the_cameras_turn(tmp_path, suffix, orientation, stored_turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.uint8(255 * np.rot90(MARK, stored_turns))).convert("RGB")
    assert np.array_equal(read(tmp_path, stored, suffix=suffix, exif=exif)[0, ..., 0] > 127, MARK)


@pytest.mark.parametrize(
    ("low", "high", "kind"),
    [(0, 1, "f4"), (-1, 1, "f4"), (0, 1e-3, "f4"), (290, 310, "f4"), (-1000, 400, "i4"), (29000, 29100, "u2")],
)
def test_deep_images_share_one_scale_that_keeps_their_range(tmp_path, low, high, kind):
    shares = np.linspace(0, 1, 6).reshape(2, 1, 3)
    images = [Image.fromarray((low + (high - low) * share).astype(kind)) for share in shares]
    assert read(tmp_path, *images, suffix="tif").ravel().tolist() == [0, 51, 102, 153, 204, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_every_orientation_is_undone_as_pillow_would(tmp_path, suffix, orientation):
    exif, stored = Image.Exif(), Image.fromarray(np.uint8(255 * MARK))
    exif[ExifTags.Base.Orientation] = orientation
    stored.info["exif"] = exif.tobytes()
    assert np.array_equal(read(tmp_path, stored, suffix=suffix, exif=exif)[0, ..., 0], ImageOps.exif_transpose(stored))


def test_an_iphones_photo_and_one_with_a_depth_map_are_read(tmp_path):
    pytest.importorskip("pillow_heif")
    files.register_formats()
    red, blue = Image.new("RGB", (64, 48), "red"), Image.new("RGB", (64, 48), "blue")
    red.save(tmp_path / "a.HEIC")
    red.save(tmp_path / "b.jpg", "MPO", save_all=True, append_images=[blue])
    paths = list(images_under(tmp_path))
    images = read_images(tmp_path, paths, format_for(paths, None, None, draft=False))
    np.testing.assert_allclose(images, [np.asarray(red)] * 2, atol=3)


def png_of_16_bits(path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), zlib.compress(b"\0" + b"\0\xc8" * 3)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", row) + chunk(b"IEND", b""))


def two_frames(path):
    Image.new("L", (4, 4)).save(path, save_all=True, append_images=[Image.new("L", (4, 4), 99)])


def marked(value, **tags):
    return lambda path: Image.fromarray(np.float32([[1, value]])).save(path, **tags)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.png", png_of_16_bits, "16-bit colour"),
        ("a.ppm", lambda path: path.write_bytes(b"P6 1 1 65535\n" + b"\0\xc8" * 3), "16-bit colour"),
        ("a.tif", two_frames, "several pages"),
        ("a.gif", two_frames, "several pages"),
        ("a.tif", marked(-9999, tiffinfo={42113: "-9999"}), "missing"),
        ("a.tif", marked(np.finfo(np.float32).min), "missing"),
    ],
)
def test_a_file_that_pillow_cannot_give_whole_is_refused_by_name(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(el.InputError, match=f"{name}.*{cause}"):
        files.ImageFormat((4, 4), 3, (0, 1)).read(tmp_path / name)


def test_a_cameras_photo_is_decoded_once_and_forgotten_with_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    save(noise(3, 64), tmp_path, "aaa")
    paths, form = list(images_under(tmp_path)), files.ImageFormat((8, 8), 1)
    first = read_images(tmp_path, paths, form)
    with monkeypatch.context() as patch:
        patch.setattr(files, "opened", None)
        np.testing.assert_array_equal(read_images(tmp_path, paths[::-1], form), first[::-1])
    Image.fromarray(255 - noise(1, 64)[0]).save(paths[0])
    np.testing.assert_array_equal(read_images(tmp_path, paths[:2], form), [form.read(path) for path in paths[:2]])
    assert len(read_cache(next(tmp_path.glob("cache/photos/*")))) == 2


def test_what_is_left_out_is_named(tmp_path, capsys):
    lay_out(tmp_path, [f"{split}/{name}" for split in ("train", "dev", "test") for name in "ab"])
    for name in "train/a/download", "train/loose.png", "train/a/.hidden":
        shutil.copy(tmp_path / "train/a/0.png", tmp_path / name)
    Loader.of(str(tmp_path))(Path())
    assert capsys.readouterr().err.endswith(": dev/, train/a/download, train/loose.png.\n")


@pytest.mark.parametrize(
    "table",
    [
        "image,label\n{n}.png,{c}",
        "label;id\n{c};{n}",
        "path,width,Class\ntrain_images\\{c}\\{n}.png,8,{c}",
        "{n}.png,{c}",
    ],
)
def test_a_table_names_the_files_and_their_labels(tmp_path, table):
    images, labels, (*header, row) = noise(20), np.arange(20) % 2, table.split("\n")
    save(images, tmp_path / "train_images", labels)
    save(255 - images, tmp_path / "test_images", labels)  # other photos, under the same names
    lines = [row.format(n=n, c=label) for n, label in enumerate(labels)]
    (tmp_path / "train.csv").write_text("\n".join(header + lines))
    listed, filed = (Loader.of(str(tmp_path / name))(Path()) for name in ("train.csv", "train_images"))
    assert (listed.checksum, listed.classes) == (filed.checksum, ["0", "1"])
    (tmp_path / "train_images/1/7.png").unlink()
    with pytest.raises(el.InputError, match=r"7.* is not among"):
        Loader.of(str(tmp_path / "train.csv"))(Path())


@pytest.mark.parametrize(
    ("more", "column", "message"),
    [
        ("", None, "--label-column"),
        ("9.png,cat,old", "kind", "line 4.*'9.png' is not among"),
        ("2.png,Cat,old", "kind", "'Cat' and 'cat'"),
        ("2.png,,old", "kind", "line 4.*exactly one label"),
        ("0.png,dog,old", "kind", "line 4.*exactly one label"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, more, column, message):
    save(noise(3), tmp_path, "aaa")
    (tmp_path / "t.csv").write_text(f"file,kind,age\n0.png,cat,old\n1.png,dog,young\n{more}")
    with pytest.raises(el.InputError, match=message):
        Loader.of(str(tmp_path / "t.csv"), label_column=column)(Path())


def test_an_image_with_missing_values_is_named(tmp_path):
    with pytest.raises(el.InputError, match=r"0\.tif"):
        read(tmp_path, Image.fromarray(np.float32([[0, np.nan]])), suffix="tif")


@pytest.mark.parametrize("top", [1e-3, 1, 1.02, 4])
def test_the_splits_of_an_archive_share_one_scale(tmp_path, top):
    train, test = noise(20) // 2, np.arange(256, dtype=np.uint8).reshape(4, 8, 8)
    labels = {"train_labels": np.arange(20) % 2, "test_labels": np.arange(4) % 2}
    np.savez(tmp_path / "bytes.npz", train_images=train, test_images=test, **labels)
    np.savez(tmp_path / "floats.npz", train_images=train / 255 * top, test_images=test / 255 * top, **labels)
    assert len({Loader.of(str(path))(Path()).checksum for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("form", ["folder", "archive"])
def test_copies_stay_in_one_split(tmp_path, form):
    images, labels = noise(40).repeat(3, axis=0), np.arange(120) // 3 % 2
    labels[0] = 1  # even a copy that was filed under another class
    if form == "folder":
        save(images, path := tmp_path, labels)
    else:
        np.savez(path := tmp_path / "a.npz", train_images=images, train_labels=labels)
    data = Loader.of(str(path))(Path())
    assert len(data.images) == 120 and list(map(len, split_contents(data))) == [28, 4, 8]


def test_an_image_in_the_users_test_folder_is_not_trained_on(tmp_path):
    images = noise(30)
    save(images[:24], tmp_path / "train", np.arange(24) % 2)
    save(images[20:], tmp_path / "test", np.arange(10) % 2)
    train, validation, test = split_contents(Loader.of(str(tmp_path))(Path()))
    assert test == set(map(bytes, images[20:])) and train | validation == set(map(bytes, images[:20]))


def lay_out(root, folders):
    """Save four images in each of the folders."""
    images = noise(4 * len(folders))
    save(images, root, np.repeat(folders, 4))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("archive/TrainData", "archive/TestData"),
        ("train", "test images"),
        ("train2017", "test2017"),
    ],
)
def test_splits_are_not_taken_for_classes(tmp_path, train, test):
    lay_out(tmp_path, [f"{split}/{name}" for split in (train, test) for name in ("cats", "dogs")])
    data = Loader.of(str(tmp_path))(Path())
    assert data.classes == ["cats", "dogs"]
    assert {str(Path(file).parents[1].as_posix()) for file in data.files[data.splits["test"]]} == {test}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("train bus test_tube", "bus test_tube train"),
        ("a/images b/images", "a b"),
        ("a/train a/test b/train b/test", "a b"),
        ("a/ann a/bob b/cy b/di", "a b"),
        ("train/a/x train/a/y train/b/x train/b/y", "a b"),
        ("PetImages/a PetImages/b", "a b"),
        ("training_set/a training_set/b test_set", "a b"),
        ("learn/a learn/b exam/a exam/b", None),
        ("training_set/a training_set/b new", None),
    ],
)
def test_the_classes_are_clear_or_asked_about(tmp_path, folders, classes):
    lay_out(tmp_path, folders.split())
    if classes:
        assert Loader.of(str(tmp_path))(Path()).classes == classes.split()
    else:
        with pytest.raises(el.InputError, match="call them train, val and test"):
            Loader.of(str(tmp_path))(Path())


def test_each_image_keeps_its_file_name(tmp_path):
    save(noise(30), tmp_path, np.arange(30) % 3)
    data = Loader.of(str(tmp_path))(Path())
    for file, image, label in zip(data.files, data.images, data.labels, strict=True):
        assert file.startswith(f"{label}/")
        np.testing.assert_array_equal(Image.open(tmp_path / file), image[..., 0])


def test_a_broken_download_is_named(tmp_path, monkeypatch):
    def cut_short(*_, **__):
        raise IncompleteRead(b"")

    monkeypatch.setattr(datasets, "DEBIAN_FASHION", tmp_path)
    monkeypatch.setattr("torchvision.datasets.FashionMNIST", cut_short)
    with pytest.raises(el.InputError, match="by hand"):
        Loader.of("fashion-mnist")(tmp_path)


def test_photographs_shrink_to_what_a_backbone_sees_but_small_images_stay(tmp_path):
    save(noise(10, 40), tmp_path, np.arange(10) % 2)
    assert [Loader(str(tmp_path), largest_side=side)(Path()).shape.size for side in (16, 64)] == [(16, 16), (40, 40)]


def test_own_images_are_mirrored_only_when_asked(cli):
    letters = noise(120) // 4
    letters[:, 1:7, 1] = letters[:, 4:7, 1:6] = 255
    letters[1::2] = letters[1::2, :, ::-1].copy()
    save(letters, "letters", ["b", "d"] * 60)
    run = '[[run]]\nname = "{}"\nnetwork = "resnet"\ndepth = 8\nwidth = 0.25\nepochs = 8\nwarmup = 0\nshift = 0\n'
    Path("r.toml").write_text(run.format("plain") + run.format("asks") + 'flip = "alternate"')

    def flips(out):
        library = el.load_library(out)
        return [library.record(name)["recipe"].get("flip", "random") for name in library.names]

    cli("train --recipes r.toml --dataset letters --out default")
    assert flips("default") == ["never", "alternate"] and el.load_library("default").right("test")[:, 0].all()
    cli("train --recipes r.toml --dataset letters --out asked --flip --only asks")
    cli("train --recipes r.toml --dataset letters --out asked")
    assert flips("asked") == ["random", "alternate"]
