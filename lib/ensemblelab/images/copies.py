"""Which images are copies of one another. Each function numbers a group of copies by the position of its first."""

import numpy as np
from PIL import Image

from ensemblelab.core.arrays import Array
from ensemblelab.images.cache import pixel_keys

HASH_BITS = 16  # of 64, in which the perceptual hashes of two copies may differ; tiny JPEGs need that many
MOST_COPIES = 10  # of one photo, not counting identical ones
SKETCH = 32, 32  # the size at which two images are compared
# In standard deviations of a sketch's levels. Saving again, halving or brightening a photo stays within these, while
# the closest pair of 2,062 different hands before one wall differs by 0.28 and 1.9.
RMS_GAP, LARGEST_GAP = 0.15, 0.75


def identical_copies(images: Array) -> Array:
    _, first, which = np.unique(pixel_keys(images), return_index=True, return_inverse=True)
    return np.asarray(first[which])


def are_alike(sketches: Array) -> Array:
    """Tell which of the other sketches match the first, overall and in every place, whatever their brightness."""
    levels = sketches - sketches.mean((1, 2, 3), keepdims=True)
    levels /= levels.std((1, 2, 3), keepdims=True) + 1  # a blank image has no deviation
    gaps = np.abs(levels[1:] - levels[0])
    return np.asarray((np.square(gaps).mean((1, 2, 3)) < RMS_GAP**2) & (gaps.mean(3).max((1, 2)) < LARGEST_GAP))


def near_copies(images: Array) -> Array:
    """Group the images that are one photo, although it was saved again, resized or brightened.

    A perceptual hash finds the candidates. Photos of like things often share most of it, so their pixels decide.
    """
    from imagehash import phash  # training on a named data set does without it

    distinct, which = np.unique(identical_copies(images), return_inverse=True)
    hashes = np.empty(len(distinct), np.uint64)
    sketches = np.empty((len(distinct), *SKETCH, 3), np.uint8)
    groups = distinct.copy()
    for n, row in enumerate(distinct):
        picture = Image.fromarray(np.broadcast_to(images[row], (*images.shape[1:3], 3)))
        hashes[n] = np.packbits(phash(picture).hash).view(np.uint64)[0]
        sketches[n] = np.asarray(picture.resize(SKETCH, Image.Resampling.BOX))
        bits = np.bitwise_count(hashes[:n] ^ hashes[n])
        close = np.flatnonzero(bits <= HASH_BITS)
        closest = close[bits[close].argsort(kind="stable")[:MOST_COPIES]]
        joined = groups[closest[are_alike(sketches[[n, *closest]])]]
        if joined.size:
            groups[n] = groups[np.isin(groups, joined)] = joined.min()
    # Nobody saves a photo that often. These are different ones that barely differ, as under a fixed camera.
    is_crowd = np.bincount(groups)[groups] > MOST_COPIES
    return np.where(is_crowd, distinct, groups)[which]
