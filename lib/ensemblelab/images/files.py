"""Reading an image file as a person sees it, or refusing it by name. Training and `predict` share this code."""

import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.display.progress import progress_bar
from ensemblelab.images.cache import add_to_cache, prune_cache, read_cache

MOST_BYTES = 4 << 30  # of all the training images, which every worker holds
TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # for each EXIF orientation, the `Image.Transpose` that undoes it
QUARTER_TURNS = 5, 6, 7, 8  # the orientations that swap width and height
WHOLE_FIRST_FRAME = "MPO", "HEIF", "PSD"  # their further frames are depth maps, previews or layers
NODATA = 42113  # GDAL's TIFF tag for the value that marks a missing pixel
NEARLY_WHITE = 200  # a drawing that is nowhere darker than this level would vanish on white
BATCH = 32
DECODERS = 4  # threads, each of which holds a whole photograph


@cache
def register_formats() -> dict[str, str]:
    """Teach Pillow an iPhone's HEIC, and return its format for each suffix."""
    with suppress(ImportError):  # a machine with only torch reads the other formats
        from pillow_heif import register_heif_opener

        register_heif_opener()
    return Image.registered_extensions()


def check_size(origin: object, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_BYTES:
        size = " × ".join(f"{n:,}" for n in shape)
        raise InputError(f"{origin} has {size} pixels, over the limit of {MOST_BYTES >> 30} GiB. Pass --image-size.")


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """Open an image that Pillow can give whole. Any fault while it is read becomes an error that names it."""
    register_formats()
    try:
        # Given a name, Pillow would map a turned TIFF into memory with its sides swapped.
        with Path(path).open("rb") as file, Image.open(file) as image:
            if getattr(image, "is_animated", False) and image.format not in WHOLE_FIRST_FRAME:
                raise ValueError("it has several pages or frames")
            if not is_deep(image) and has_deep_colour(image):
                raise ValueError("it has 16-bit colour, of which only 8 bits would be read")
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        cause = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{path} is not a readable image ({cause}). Replace it, or remove it.") from None


def has_deep_colour(image: Any) -> bool:
    """Tell whether a file has 16 bits a channel, which Pillow's mode does not show."""
    if image.format == "TIFF":
        return max(image.tag_v2.get(ExifTags.Base.BitsPerSample, [1])) > 8
    # These are the decoder's arguments: a raw mode such as PNG's RGB;16B, or a PPM's mode and its highest level.
    return bool(re.search(r";16[BLN]|SGI16|'RGB', (\d{4,}|[3-9]\d\d)", str(image.tile)))


def deep_values(image: Image.Image) -> Array:
    """Return a deep image's values, unless some are marked as missing, and would set the scale of all."""
    mark = getattr(image, "tag_v2", {}).get(NODATA, "nan")
    values = np.asarray_chkfinite(image)
    if np.isclose(values, float(mark), rtol=1e-6, atol=0).any() or np.abs(values).max() > 1e30:
        raise ValueError("some of its pixels are marked as missing")
    return values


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
            image = stored
            if is_deep(image):
                if self.levels is None:
                    raise ValueError("it has more than 8 bits a pixel, and the library has no scale for such levels")
                image = Image.fromarray(as_bytes(deep_values(image), *self.levels))
            elif image.has_transparency_data:
                image = opaque(image)
            # Pillow's exif_transpose would write the tags again, and fails on odd ones. A TIFF turns as it loads.
            stored.load()
            if (orientation := stored.getexif().get(ExifTags.Base.Orientation)) in TURNS:
                image = image.transpose(Image.Transpose(TURNS[orientation]))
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
            is_resized = side or max(image.size) > (largest_side or math.inf)
            sizes[image.size if is_resized else upright_size(image)] += 1  # finding a PNG's turn means decoding it
            modes.add(image.mode)
            if is_deep(image):
                values = deep_values(image)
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
    if sum(path.stat().st_size for path in paths) > math.prod(shape):
        return read_through_cache(origin, paths, form)
    images = np.empty(shape, np.uint8)
    for rows, batch in form.batches(paths, "Reading"):
        images[rows] = batch
    return images


def read_through_cache(origin: Path, paths: Sequence[Path], form: ImageFormat) -> Array:
    """Decode only the files that are new, since a camera's photo takes a tenth of a second or more.

    The shrunken copies are in the user's cache folder, and not in the library, which they may want to share.
    """
    from platformdirs import user_cache_path  # training on a named data set does without it

    def key(content: bytes) -> str:
        return hashlib.sha256(content).hexdigest()[:32]

    folder = user_cache_path("ensemblelab") / "photos" / key(os.fsencode(origin))
    keys = [key(repr(form).encode() + path.read_bytes()) for path in paths]
    prune_cache(folder, set(keys))
    pixels = read_cache(folder)
    new = {key: path for key, path in zip(keys, paths, strict=True) if key not in pixels}
    new_keys = list(new)
    for rows, batch in form.batches(list(new.values()), "Reading"):
        decoded = dict(zip(new_keys[rows], batch, strict=True))
        add_to_cache(folder, decoded)
        pixels |= decoded
    return np.stack([pixels[key] for key in keys])
