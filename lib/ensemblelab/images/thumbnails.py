"""Small pictures of a library's photos, for a report."""

import io
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from ensemblelab.core.errors import InputError
from ensemblelab.images.files import ImageFormat, opened, upright_size
from ensemblelab.images.ledger import Ledger

SIDE = 160  # the longer one


def thumbnails_of(library: Path) -> Callable[[str], bytes | None]:
    """Return the function that gives a JPEG of the photo with this id, or None if its file is no longer there."""
    ledger = Ledger.read(library)

    def thumbnail(name: str) -> bytes | None:
        path, jpeg = Path(ledger.folder, name), io.BytesIO()
        try:
            with opened(path) as image:
                width, height = upright_size(image)
            size = max(1, SIDE * height // max(width, height)), max(1, SIDE * width // max(width, height))
            Image.fromarray(ImageFormat(size, 3, ledger.levels, draft=True).read(path)).save(jpeg, "JPEG")
        except InputError:
            return None
        return jpeg.getvalue()

    return thumbnail
