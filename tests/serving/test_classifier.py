"""From a folder of photos to predictions by file name, and to one ONNX file."""

import json
import re
import shutil
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ExifTags, Image, ImageOps
from scipy.special import softmax
from scipy.stats import binomtest

import ensemblelab as el
from ensemblelab.cli import main
from ensemblelab.pytorch.modules import CascadeModule
from ensemblelab.serving import classifier, export
from ensemblelab.training import launcher
from tiny import digits, in_this_process

timm = pytest.importorskip("timm")
MANUAL = (Path(__file__).parents[2] / "docs/own-data.md").read_text("utf-8")
CLASSES = ["nought", "one", "twö"]
RUN = '[[run]]\nname = "{}"\nnetwork = "pretrained"\narguments = {{backbone = "local-dir:{}", pixels = {}}}\n'


def save_photos(folder):
    """Save digits in many sizes and formats: some lying on their side, and some drawn on nothing."""
    rng, data = np.random.default_rng(0), digits()
    for row in np.flatnonzero(data.labels < 3)[:90]:
        path = folder / CLASSES[data.labels[row]] / str(row)
        path.parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray((data.images[row] * rng.uniform(0.6, 1, 3)).astype(np.uint8))
        image = image.resize(tuple(rng.integers(20, 300, 2)))
        if row % 3 == 0:
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = 6
            image.rotate(90, expand=True).save(path.with_suffix(".JPG"), exif=exif)
        elif row % 3 == 1:
            image.save(path.with_suffix(".jpg"))
        else:
            image.putalpha(image.convert("L").point(lambda level: 255 - level // 2))
            image.save(path.with_suffix(".png"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Return a folder that holds `photos`, and `mine`: a library of two tiny random backbones."""
    root = tmp_path_factory.mktemp("road")
    save_photos(root / "photos")
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_convnext"), root / "backbone", safe_serialization=True)
    (root / "r.toml").write_text(RUN.format("a", root / "backbone", 32) + RUN.format("b", root / "backbone", 40))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "run_processes", in_this_process)
        patch.chdir(root)
        assert main(["train", "--recipes", "r.toml", "--dataset", "photos", "--out", "mine"]) == 0
        assert main(["fit", "mine", "--method", "average-logits", "--out", "average.json"]) == 0
    return root


@pytest.fixture
def road(trained, cli, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return cli


def probabilities(file="out.csv"):
    return pd.read_csv(file, index_col=0).filter(regex="^p_")


def test_photos_are_read_as_training_read_them(road):
    road("predict mine photos --ensemble average.json --spread --out out.csv")
    library, table = el.load_library("mine"), pd.read_csv("out.csv", index_col="id")
    assert list(table) == ["prediction", *(f"p_{name}" for name in CLASSES), "spread"]
    assert sorted(table.index) == sorted([*library.index.ids["validation"], *library.index.ids["test"]])
    rows, logits = table.loc[library.index.ids["test"]], library.logits("test")
    np.testing.assert_allclose(rows.filter(regex="^p_"), softmax(logits.mean(1), 1), atol=0.003)  # stored in float16
    np.testing.assert_allclose(rows["spread"], softmax(logits, 2).std(1).max(1), atol=0.003)
    assert list(rows["prediction"]) == [CLASSES[label] for label in logits.mean(1).argmax(1)]


def test_the_manuals_commands_follow_from_what_train_says(road):
    said = road("train --recipes r.toml --dataset photos --out mine")
    assert "72 to train and cross-validate, 18 test.\nClasses: nought, one, twö." in said
    shutil.copytree("photos", "new_photos")
    [predict] = re.findall(r"(?m)^ensemblelab (predict mine .*)", MANUAL)
    assert predict.replace("new_photos", "NEW_IMAGES") in said
    road(predict)
    expected = el.compare("mine").ensemble.predict("mine").set_index("id")
    np.testing.assert_allclose(
        probabilities("predictions.csv").loc[expected.index], expected[expected.columns[1:]], atol=0.01
    )
    right = sum(file.startswith(name) for file, name in expected["prediction"].items())
    low, high = binomtest(right, 18).proportion_ci(method="wilson")
    assert f"{right / 18:.3f} (95% interval {low:.3f} to {high:.3f})" in said


def test_ids_are_short_unless_they_would_collide(road):
    first = min(Path("photos/one").iterdir())
    road(f"predict mine {first} photos/nought --out out.csv.gz")
    assert list(probabilities("out.csv.gz").index) == [
        first.name,
        *sorted(p.name for p in Path("photos/nought").iterdir()),
    ]
    shutil.copy(first, "photos/nought")
    road(f"predict mine {first} photos/nought --out out.csv.gz")
    assert probabilities("out.csv.gz").index[0] == first.as_posix()


def test_class_folders_give_the_accuracy_and_the_confusions(road):
    shutil.copytree("photos/one", "new/nought")  # all wrongly filed
    shutil.copytree("photos/twö", "new/twö")
    shutil.copytree("photos/nought", "new/unsorted")
    said, table = road("predict mine new --out out.csv"), pd.read_csv("out.csv")
    label = table["id"].str.split("/").str[0]
    right, labelled = (label == table["prediction"]).sum(), (label != "unsorted").sum()
    low, high = binomtest(right, labelled).proportion_ci(method="wilson")
    assert f"On {labelled} images in class folders" in said
    assert f"{right / labelled:.3f} (95% interval {low:.3f} to {high:.3f})" in said
    assert f"confused: nought taken for one ({((label == 'nought') & (table['prediction'] == 'one')).sum()})" in said
    assert "accuracy" not in road("predict mine new/twö --out out.csv")


def test_photos_that_were_trained_on_are_pointed_out(trained, capsys):
    classifier.ImageClassifier(trained / "mine").predict(trained / "photos")
    assert "72 of these 90 photos were used in training" in capsys.readouterr().err


@pytest.mark.parametrize("spelled", [lambda p: p.name, lambda p: p.stem, lambda p: f"photos\\one\\{p.name}"])
def test_a_sample_submission_names_the_photos(road, spelled):
    paths = sorted(Path("photos/one").iterdir(), reverse=True)[:12]
    sample = pd.DataFrame({"image": list(map(spelled, paths))} | dict.fromkeys(reversed(CLASSES), 0.3))
    sample.to_csv("sample.csv", sep=";", index=False)
    road("predict mine photos --like sample.csv --out out.csv")
    written = pd.read_csv("out.csv", sep=";", dtype={"image": str})
    assert list(written) == list(sample) and list(written["image"]) == list(sample["image"])
    expected = classifier.ImageClassifier("mine").predict(paths).filter(regex="^p_")
    np.testing.assert_allclose(written[CLASSES], expected, atol=1e-4)
    paths[3].unlink()
    assert paths[3].stem in road("predict mine photos --like sample.csv --out other.csv", status=2)


def test_the_manuals_python_predicts_and_gives_the_module(road):
    shutil.copytree("photos/one", "new_photos")
    [lines] = re.findall(r"(?s)```python\n(from ensemblelab import ImageClassifier.*?)```", MANUAL)
    exec(lines, names := {})
    road("predict mine new_photos --out out.csv")
    np.testing.assert_allclose(names["table"].filter(regex="^p_"), probabilities(), atol=1e-6)
    pixels = names["classifier"].format.read(Path("new_photos", names["table"]["id"][0]))
    first = names["module"](torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
    np.testing.assert_allclose(first.detach(), probabilities()[:1], atol=1e-4)


def test_the_report_shows_the_suspect_photos_upright(road):
    road("compare mine --report report.html --examples examples.csv")
    shown = re.findall(r"data:image/jpeg;base64,([^\"]+)", Path("report.html").read_text("utf-8"))
    assert len(shown) == 20
    for name, text in zip(pd.read_csv("examples.csv")["id"], shown, strict=False):
        photo, small = ImageOps.exif_transpose(Image.open(Path("photos", name))), Image.open(BytesIO(b64decode(text)))
        assert max(small.size) == 160 and small.width / small.height == pytest.approx(photo.width / photo.height, 0.1)
        if photo.mode == "RGB":
            assert np.abs(1.0 * np.asarray(small) - np.asarray(photo.resize(small.size))).mean() < 10


def test_an_unreadable_image_is_named_before_any_network_runs(road, monkeypatch):
    monkeypatch.setattr(classifier, "as_input", None)
    last = max(Path("photos/twö").glob("*.jpg"))
    last.write_bytes(last.read_bytes()[:-100])
    assert last.name in road("predict mine photos --out out.csv", status=2)
    Image.fromarray(np.full((9, 9), 4000, np.uint16)).save("deep.png")
    assert "8 bits" in road("predict mine deep.png --out out.csv", status=2)
    assert not list(Path().glob("*out.csv"))


def test_what_cannot_work_is_refused(road):
    Path("empty").mkdir()
    Path("labels.csv").write_text("id,label\n1,one\n")
    el.Ensemble.fit(np.arange(36.0).reshape(6, 2, 3) % 5, [0, 1, 2] * 2, "vote", names="ab", kind="logits").save(
        "other.json"
    )
    for command, cause in {
        "predict mine empty --out out.csv": "no images",
        "predict mine absent.jpg --out out.csv": "absent.jpg",
        "predict photos mine --out out.csv": "no trained library",
        "predict mine photos --out labels.csv": "--replace",
        "predict mine photos --out mine/library.npz --replace": "inputs",
        "predict mine photos --ensemble other.json --out out.csv": "other classes",
    }.items():
        assert cause in road(command, status=2)


def test_a_member_without_a_network_is_not_recommended(road):
    library = el.load_library("mine")
    library.add("outside", {split: 9 * np.eye(3)[library.labels(split)] for split in ("validation", "test")})
    assert "outside" not in road("predict mine photos/one --out out.csv")


def test_the_manuals_lines_run_the_exported_file(road):
    pytest.importorskip("onnxscript")
    road(re.findall(r"(?m)^ensemblelab (export mine .*)", MANUAL)[0])
    road("predict mine photos --out out.csv")
    assert str(Path(el.__file__).parent).encode() not in Path("model.onnx").read_bytes()
    [lines] = re.findall(r"(?s)```python\n(import json.*?)```", MANUAL)
    table = pd.read_csv("out.csv", index_col="id")
    for file in table.index[table.index.str.lower().str.endswith(".jpg")][::6]:
        shutil.copy(Path("photos", file), "photo.jpg")
        exec(lines, names := {})
        np.testing.assert_allclose(names["probabilities"][0], probabilities().loc[file], atol=0.005)
        assert names["classes"][names["prediction"][0]] == table["prediction"][file]
    assert names["session"].run(None, {"images": np.zeros((3, 5, 7, 3), np.uint8)})[1].shape == (3,)


def test_a_cascade_is_exported_even_if_its_skipping_cannot_be(road, monkeypatch):
    def untraceable(*_):
        raise el.InputError("torch cannot trace it")

    pytest.importorskip("onnxscript")
    monkeypatch.setattr(CascadeModule, "ask_all", untraceable)
    road("fit mine --method cascade --max-members 1 --out e.json")
    assert "agrees with predict" in road("export mine --ensemble e.json --out model.onnx")


def test_a_library_from_an_earlier_release_predicts(cli):
    shutil.unpack_archive(Path(__file__).parents[1] / "training/stored/c83104e.zip", "old")
    data, rows = digits(), range(840, 850)  # its first test images
    for row in rows:
        Image.fromarray(data.images[row]).save(f"{row}.png")
    cli(["predict", "old", *(f"{row}.png" for row in rows), "--out", "out.csv"])
    expected = el.compare("old").ensemble.predict("old").filter(regex="^p_")
    np.testing.assert_allclose(probabilities(), expected[:10], atol=0.02)


def test_a_file_that_disagrees_is_not_put_in_place(road, monkeypatch):
    pytest.importorskip("onnxscript")
    road("export mine --out model.onnx")
    before, forward = Path("model.onnx").read_bytes(), export.OnnxModel.forward
    monkeypatch.setattr(export.OnnxModel, "forward", lambda self, images: forward(self, images.flip(3)))
    assert "differ from predict" in road("export mine --out model.onnx", status=2)
    assert Path("model.onnx").read_bytes() == before


def test_networks_that_were_trained_on_grey_images_take_colour_photos(cli, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    monkeypatch.setattr(launcher, "run_processes", in_this_process)
    data = digits()
    np.savez("grey.npz", train_images=data.images[:300, ::2, 2:-2:2, 0], train_labels=data.labels[:300])
    Path("r.toml").write_text(
        '[[run]]\nname = "a"\nnetwork = "resnet"\ndepth = 8\nwidth = 0.25\nepochs = 4\nwarmup = 0'
    )
    cli("train --recipes r.toml --dataset grey.npz --out mine")
    photo = Image.fromarray(data.images[0] // np.uint8([1, 2, 3])).resize((90, 61))
    photo.save("colour.png")
    photo.convert("L").save("grey.png")
    cli("predict mine colour.png grey.png --out out.csv")
    cli("export mine --out model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    [exported] = session.run(["probabilities"], {"images": np.asarray(photo)[None]})
    np.testing.assert_allclose(probabilities(), exported.repeat(2, 0), atol=0.003)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("0123456789")
