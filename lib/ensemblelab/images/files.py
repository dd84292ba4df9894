"""Finding image files, and reading each as a person sees it. Training and `predict` share this code."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.display.progress import progress_bar

MOST_BYTES = 4 << 30  # of all the training images, which every worker holds
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff"}
IMAGE_SUFFIXES |= {".webp", ".ppm", ".pgm", ".avif", ".heic"}
QUARTER_TURNS = 5, 6, 7, 8  # the EXIF orientations that swap width and height
NEARLY_WHITE = 200  # a drawing that is nowhere darker than this level would vanish on white
BATCH = 32
DECODERS = 4  # threads, each of which holds a whole photograph


def check_size(origin: object, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_BYTES:
        size = " × ".join(f"{n:,}" for n in shape)
        raise InputError(f"{origin} has {size} pixels, over the limit of {MOST_BYTES >> 30} GiB. Pass --image-size.")


def entries(folder: Path) -> Iterator[Path]:
    """Yield what a folder holds, in order, but for hidden files and what macOS adds to an archive."""
    for name in sorted(os.listdir(folder), key=os.path.normcase):  # noqa: PTH208 - names take less memory than paths
        if not name.startswith((".", "__MACOSX")):
            yield folder / name


def images_under(folder: Path) -> Iterator[Path]:
    for path in entries(folder):
        if path.is_dir():
            yield from images_under(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield path


def image_id(path: Path, folder: Path | None = None) -> str:
    """Return an image's path, below a folder if one is given. Bytes of it that are no UTF-8 are spelled out."""
    below = path.relative_to(folder) if folder else path
    return os.fsencode(below.as_posix()).decode(errors="backslashreplace")


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image ({error}). Replace it, or remove it.") from None


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Return the width and height after the turn that a camera asked for, without decoding a photograph."""
    if image.format == "TIFF":
        image.load()  # Pillow turns these itself
    elif image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS:
        return image.height, image.width
    return image.size


def is_deep(image: Image.Image) -> bool:
    """Tell whether an image's pixels are floats, or integers of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def level_range(darkest: float, brightest: float) -> tuple[float, float]:
    """Return the values that become 0 and 255.

    They are zero and the brightest, or 1. Where that would clip values, as in a CT scan, or waste half the levels, as
    in a thermal image, they are the darkest and the brightest.
    """
    top = max(1.0, brightest)
    if darkest == brightest or (darkest >= 0 and brightest - darkest >= top / 2):
        return 0.0, top
    return darkest, brightest


def as_bytes(values: Array, black: float, white: float) -> Array:
    if black:  # in float64, since unsigned integers would wrap round
        values = values - np.float64(black)
    return (values * (255 / (white - black))).clip(0, 255).round().astype(np.uint8)


def opaque(image: Image.Image) -> Image.Image:
    """Lay a transparent image on white, or on black if all that it shows is nearly white."""
    layer = image.convert("RGBA")
    visible = np.asarray(layer.convert("L"))[np.asarray(layer.getchannel("A")) > 0]
    is_pale = visible.size > 0 and visible.min() >= NEARLY_WHITE
    return Image.alpha_composite(Image.new("RGBA", layer.size, "black" if is_pale else "white"), layer)


class ImageFormat(NamedTuple):
    """How a file becomes the bytes that a network sees. Each member's record keeps this."""

    size: tuple[int, int]  # height and width
    channels: int
    levels: tuple[float, float] | None = None  # of deep images: the values that become 0 and 255
    draft: bool = False  # whether a large JPEG is decoded at a fraction of its size, which is quick and inexact

    def read(self, path: str | Path) -> Array:
        """Return an image upright, opaque and resized, in the shape (height, width, channels)."""
        height, width = self.size
        with opened(path) as stored:
            if self.draft:
                stored.draft(None, (2 * width, 2 * height))
            image = ImageOps.exif_transpose(stored) or stored
            if is_deep(image):
                if self.levels is None:
                    raise ValueError("it has more than 8 bits a pixel, and the library has no scale for such levels")
                image = Image.fromarray(as_bytes(np.asarray_chkfinite(image), *self.levels))
            elif image.has_transparency_data:
                image = opaque(image)
            image = image.convert("L" if self.channels == 1 else "RGB").resize((width, height))
            return np.asarray(image).reshape(height, width, self.channels)

    def batches(self, paths: Sequence[str | Path], title: str) -> Iterator[tuple[slice, Array]]:
        """Yield the images a batch at a time, with their positions, under a progress bar of this title."""
        with ThreadPoolExecutor(DECODERS) as pool, progress_bar(title, "image", len(paths)) as bar:
            for start in range(0, len(paths), BATCH):
                rows = slice(start, start + BATCH)
                yield rows, np.stack(list(pool.map(self.read, paths[rows])))
                bar.update(len(paths[rows]))


def format_for(paths: Sequence[Path], side: int | None, largest_side: int | None, draft: bool) -> ImageFormat:
    """Find the one format of a set of images: grey if all are, and with one scale of levels for the deep ones.

    The size is `side`; or else `largest_side`, if any image exceeds that; or else the commonest.
    """
    sizes, modes, extremes = Counter[tuple[int, int]](), set(), []
    for path in paths:
        with opened(path) as image:
            sizes[upright_size(image)] += 1
            modes.add(image.mode)
            if is_deep(image):
                values = np.asarray_chkfinite(image)
                extremes += [float(values.min()), float(values.max())]
    levels = level_range(min(extremes), max(extremes)) if extremes else None
    is_grey = all(Image.getmodebase(mode) == "L" and mode != "P" for mode in modes)  # a palette may hold colours
    channels = 1 if is_grey else 3
    if side:
        return ImageFormat((side, side), channels, levels)
    if largest_side and max(map(max, sizes)) > largest_side:
        return ImageFormat((largest_side, largest_side), channels, levels, draft)
    [((width, height), _)] = sizes.most_common(1)
    return ImageFormat((height, width), channels, levels)


def read_images(origin: Path, paths: Sequence[Path], form: ImageFormat) -> Array:
    """Read all the files into one array (images, height, width, channels)."""
    shape = len(paths), *form.size, form.channels
    check_size(origin, shape)
    images = np.empty(shape, np.uint8)
    for rows, batch in form.batches(paths, "Reading"):
        images[rows] = batch
    return images
