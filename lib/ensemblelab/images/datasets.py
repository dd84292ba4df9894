"""Where images come from: a named data set, an .npz file, a folder, or a table of file names."""

import gzip
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ensemblelab.core.data import Dataset, cifar10, download_cifar, standard_splits
from ensemblelab.core.errors import InputError
from ensemblelab.images.archives import read_archive, resized
from ensemblelab.images.copies import identical_copies, near_copies
from ensemblelab.images.files import check_size, format_for, read_images
from ensemblelab.images.finding import image_id, note_left_out
from ensemblelab.images.folders import Files, labelled_files
from ensemblelab.images.ledger import Ledger
from ensemblelab.images.splits import Part, assembled

DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
TABLES = ".csv", ".tsv", ".txt", ".parquet"


def cifar100(root: Path) -> Dataset:
    train, test = download_cifar("CIFAR-100", root)
    parts = {
        "train": Part.numbered("train", train.data, np.array(train.targets)),
        "test": Part.numbered("test", test.data, np.array(test.targets)),
    }
    return assembled("CIFAR-100", train.classes, parts)


def fashion_mnist(root: Path) -> Dataset:
    """Read Fashion-MNIST (Xiao, Rasul and Vollgraf) from its four archives in `root`, Debian's copy or a download."""
    from torchvision.datasets import FashionMNIST

    def read(folder: Path, split: str) -> Part:
        images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1)  # the offsets skip the headers
        return Part.numbered(split, pixels, np.frombuffer(labels, np.uint8, offset=8))

    copies = [folder for folder in (root, DEBIAN_FASHION) if (folder / "t10k-labels-idx1-ubyte.gz").exists()]
    folder = copies[0] if copies else root / "FashionMNIST/raw"
    try:
        if not copies and not (folder / "t10k-labels-idx1-ubyte.gz").exists():
            FashionMNIST(str(root), download=True)
        parts = {"train": read(folder, "train"), "test": read(folder, "t10k")}
    except Exception as error:  # a download can break in http, gzip or zlib, each with errors of its own
        raise InputError(f"Fashion-MNIST cannot be read ({error}). Put its four .gz files in {root} by hand.") from None
    return assembled("Fashion-MNIST", FashionMNIST.classes, parts)


NAMED = {"cifar10": cifar10, "cifar100": cifar100, "fashionmnist": fashion_mnist}


@dataclass(frozen=True)
class Loader:
    """What --dataset names, in a form that worker processes and Slurm jobs can be sent."""

    dataset: str = "cifar10"
    side: int | None = None
    label_column: str | None = None  # of a table
    largest_side: int | None = None  # without `side`, a folder of larger images is shrunk to this
    cross_validates: bool = False  # whether the runs can score their own training images, out of fold
    draft: bool = False  # as in ImageFormat
    library: Path | None = None  # whose ledger says where the photos were placed before
    seeded: bool = False  # whether to split as for a library without a ledger: by a seed, and blind to near-copies

    @classmethod
    def of(cls, text: str, side: int | None = None, label_column: str | None = None) -> "Loader":
        if (key := text.lower().replace("-", "").replace("_", "")) in NAMED:
            return cls(key, side)
        if not Path(text).exists():
            raise InputError(f"--dataset {text} is not a file, a folder, cifar10, cifar100 or fashion-mnist.")
        return cls(str(Path(text).resolve()), side, label_column)

    @property
    def is_named(self) -> bool:
        return self.dataset in NAMED

    @property
    def title(self) -> str:
        stem = Path(self.dataset).stem
        return f"{stem}-{self.side}px" if self.side else stem

    def __call__(self, root: Path) -> Dataset:
        if not self.is_named:
            return self.own_images(Path(self.dataset))
        data = NAMED[self.dataset](root)
        if not self.side:
            return data
        check_size(data.name, (len(data.images), self.side, self.side, data.shape.channels))
        return replace(data, name=f"{data.name} at {self.side} pixels", images=resized(data.images, self.side))

    def own_images(self, path: Path) -> Dataset:
        name, folder, copies = path.name, path.parent, near_copies
        if path.is_dir():
            name, folder = f"{name}/", path
            classes, files = labelled_files(path)
            parts, reading = self.read_files(files, folder)
        elif path.suffix.lower() in TABLES:
            from ensemblelab.images.table import listed_files  # only tables need pandas

            classes, files = listed_files(path, self.label_column)
            parts, reading = self.read_files(files, folder)
        else:
            (classes, parts), reading, copies = read_archive(path, self.side), {}, identical_copies
        if self.seeded:
            data = assembled(name, classes, parts, identical_copies)
        else:
            ledger = Ledger.read(self.library) if self.library else Ledger()
            data = assembled(name, classes, parts, copies, ledger, validation=not self.cross_validates)
        data = replace(data, reading=reading, folder=str(folder))
        if not self.cross_validates or "validation" in parts:
            return data
        # Every image outside the test split is learnt from, and is scored by heads that have not seen it.
        splits = standard_splits(data.splits["test"].start, 0, len(data.labels_of("test")))
        return replace(data, splits=splits | {"validation": splits["train"]})

    def read_files(self, files: Files, folder: Path) -> tuple[dict[str, Part], dict[str, Any]]:
        """Return the splits that the user made, and a note of how the files were read."""
        paths, labels = zip(*chain(*files.values()), strict=True)
        note_left_out(folder, [Path(self.dataset), *paths])
        form = format_for(paths, self.side, self.largest_side, self.draft)
        ids = [image_id(path, folder) for path in paths]
        everything = Part(read_images(Path(self.dataset), paths, form), np.array(labels), np.array(ids))
        parts, start = {}, 0
        for split, pairs in files.items():
            parts[split] = everything.rows(slice(start, start + len(pairs)))
            start += len(pairs)
        return parts, {"levels": form.levels, "draft": form.draft}
