"""The devices that a machine has, and what is known of each."""

import os
import platform
import re
from functools import cache
from pathlib import Path

import torch

from ensemblelab.core.errors import InputError

OUT_OF_MEMORY = "can't allocate memory|out of memory|STATUS_ALLOC_FAILED"  # the CPU's, CUDA's and cuBLAS's words
MOST_STREAMS = 32  # PyTorch has no more for a device, and would hand the same ones out again


def has_gpu() -> bool:
    return torch.cuda.is_available()


def cores() -> int:
    """Count the cores that this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count  # training on a GPU does without it

    return int(cpu_count())


def threads_each(processes: int) -> int:
    """Share the cores among processes, none of which gets more threads than OMP_NUM_THREADS allows."""
    share, allowed = cores() // processes, os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(share, int(allowed)) if allowed.isdecimal() else share)


def find_devices(wanted: str = "") -> list[str]:
    """Return every GPU, or else the CPU, unless one kind or device is asked for. Each has been seen to compute."""
    if not re.fullmatch(r"|cpu|mps|cuda(:\d+)?", wanted):
        raise InputError(f"--device must be cpu, cuda, cuda:N or mps; got {wanted!r}.")
    devices = [wanted or "cpu"]
    if wanted in ("", "cuda") and torch.cuda.device_count():
        devices = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    for device in devices:
        probe(device)
    return devices


@cache
def probe(device: str) -> None:
    """Try a small convolution. A GPU can be listed, and yet be too old for the installed torch."""
    if device.startswith("cuda") and not has_gpu():
        raise InputError("A GPU was asked for, but torch sees none. Check the driver, and that torch has CUDA.")
    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        torch.conv2d(ones, ones).relu().sum().item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise InputError(
            f"torch {torch.__version__} cannot compute on {device} ({cause}). Install a build of torch that supports "
            "this device, or pass --device cpu."
        ) from None


def spare_gib(device: torch.device) -> float:
    """Return a GPU's free memory, after 1 GiB for the worker's CUDA context."""
    return torch.cuda.mem_get_info(device)[0] / 2**30 - 1


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(re.search(OUT_OF_MEMORY, str(error)))


def describe(device: torch.device) -> str:
    """Name the hardware, for a member's record."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return f"{device.type} on {platform.machine()}"
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"^model name\s*: (.*)", info.read_text(), re.MULTILINE)
    name = model[1] if model else platform.machine()
    return f"{name} CPU ({torch.backends.cpu.get_cpu_capability()}), threads: {torch.get_num_threads()}"
