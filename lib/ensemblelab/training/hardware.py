"""What a device can do, and so which speed-ups a run uses."""

import os
import platform
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

GIB_PER_RUN = 2.5  # an allowance for the paper's largest network in float32, with its graph


@dataclass(frozen=True)
class Speed:
    bf16: bool = False
    compile: bool = False
    graph: bool = False


def best_speed(device: torch.device, allow_compile: bool = True) -> Speed:
    if device.type == "cuda":
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Speed(bf16, allow_compile and can_compile(device), graph=True)
    # Emulated bf16 is several times slower than float32.
    return Speed(bf16=torch.cpu._is_avx512_bf16_supported())


def can_compile(device: torch.device) -> bool:
    try:
        torch.compile(lambda x: x.relu() + 1)(torch.ones(8, device=device))
    except Exception as error:  # no Triton, no C compiler, or an old GPU: each raises its own type
        warnings.warn(f"torch.compile is unavailable ({type(error).__name__}); training without it", stacklevel=2)
        return False
    return True


def has_gpu() -> bool:
    return torch.cuda.is_available()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def runs_at_once(device: torch.device) -> int:
    """How many networks fit a GPU, after 2 GiB for the data and the CUDA context."""
    return max(1, int((torch.cuda.get_device_properties(device).total_memory / 2**30 - 2) / GIB_PER_RUN))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{name} CPU ({torch.backends.cpu.get_cpu_capability()}), threads: {torch.get_num_threads()}"
