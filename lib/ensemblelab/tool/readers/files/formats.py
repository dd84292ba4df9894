"""Opening a file by its format, after judging its size from its header. Nothing is ever unpickled."""

import math
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from safetensors import safe_open
from safetensors.numpy import load_file

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.core.store import open_npz
from ensemblelab.tool.readers.files import text
from ensemblelab.tool.readers.files.sheet import Sheet, from_frame
from ensemblelab.tool.readers.options import Options

MAX_NUMBERS = 1 << 30  # in all the files of one set; ten ImageNet validation sets are half of this
Arrays = dict[str, Array]
TRAINER_METRICS = "metrics"  # the pickled dict that Hugging Face's Trainer returns beside its predictions
CONVERSIONS = {
    (".pt", ".pth", ".ckpt"): "import numpy, torch; numpy.save({new}, torch.load({old}).detach().float().cpu())",
    (".pkl", ".pickle"): "import numpy, pandas; numpy.save({new}, numpy.asarray(pandas.read_pickle({old})))",
    (".joblib",): "import joblib, numpy; numpy.save({new}, numpy.asarray(joblib.load({old})))",
}
PARQUET = ".parquet", ".pq"


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn any fault while a file is read into an error that names it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror or 'no such file'}. Check the path.") from None
    except Exception as error:  # each format's library has errors of its own, and lets others through
        raise InputError(f"{path} is damaged, or not what its name says ({error}). Save it again.") from None


def npy_size(file: IO[bytes], origin: str) -> int:
    """Return how many numbers of eight bytes an array's header announces."""
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"{origin} holds pickled objects, which are never loaded. Save it after .astype(str or float)."
        )
    return math.prod(shape) * math.ceil(dtype.itemsize / 8)


def safetensors_size(path: Path) -> int:
    size = 0
    with safe_open(path, "np") as tensors:
        for key in tensors.keys():  # noqa: SIM118
            tensor = tensors.get_slice(key)
            if tensor.get_dtype().startswith(("BF", "F8")):
                raise InputError(f"{path}[{key}] is {tensor.get_dtype()}. Save it after .float().")
            size += math.prod(tensor.get_shape())
    return size


def declared_size(path: Path) -> int:
    """Return how many numbers the file's header announces. Text announces none, and is limited by its bytes."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix in (".npy", ".npz") and file.peek().startswith(pickle.PROTO):  # ndarray.dump takes any name
            suffix = ".pkl"
        if suffix == ".npy":
            return npy_size(file, str(path))
    for suffixes, line in CONVERSIONS.items():
        if suffix in suffixes:
            line = line.format(old=repr(str(path)), new=repr(str(path.with_suffix(".npy"))))
            raise InputError(f'{path} is a pickle, which could run code. If you trust it: python -c "{line}"')
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV.")
    if suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name != f"{TRAINER_METRICS}.npy"]
            return sum(npy_size(archive.open(name), f"{path}[{name[:-4]}]") for name in names)
    if suffix == ".safetensors":
        return safetensors_size(path)
    if suffix in PARQUET:
        from pyarrow.parquet import read_metadata

        metadata = read_metadata(path)
        return int(metadata.num_rows * metadata.num_columns)
    if path.stat().st_size > text.MAX_BYTES:
        raise InputError(f"{path} is larger than {text.MAX_BYTES >> 30} GiB, the limit for text. Save it as .npy.")
    return 0


def check_sizes(path: Path, total: int = 0) -> int:
    """Return the total with this file's numbers added, if that is within the limit."""
    with explained(path):
        total += declared_size(path)
    if total > MAX_NUMBERS:
        raise InputError(f"{path} brings the scores to {total:,}; the limit is {MAX_NUMBERS:,}. Use fewer rows.")
    return total


def load(path: Path, options: Options, as_written: bool = False) -> Sheet | Arrays:
    """Read a table, or named arrays. The one array of a .npy file has the name ""."""
    suffix = path.suffix.lower()
    with explained(path):
        if suffix == ".npy":
            return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
        if suffix == ".npz":
            with open_npz(path, "Save it again.") as archive:
                return {key: archive[key] for key in archive if key != TRAINER_METRICS}
        if suffix == ".safetensors":
            return load_file(path)
        if suffix in PARQUET:
            from pyarrow.parquet import read_schema

            # Images and sound are stored as structs of bytes, and may fill gigabytes.
            columns = [field.name for field in read_schema(path) if "binary," not in str(field.type)]
            return replace(from_frame(pd.read_parquet(path, columns=columns), str(path)), index=None)
        return text.read_text(path, options, as_written)
