"""Choose where a network runs."""

import re

import torch


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """Return the device asked for; "auto" is the first of cuda, mps and cpu that is present."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["cuda"] if present else []
    present += ["mps"] if torch.backends.mps.is_available() else []
    present += ["cpu"]
    wanted = present[0] if name == "auto" else str(name)
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", wanted):
        raise ValueError(f"device must be 'auto', 'cpu', 'mps', 'cuda' or 'cuda:N', got {name!r}")
    if wanted not in present:
        raise ValueError(f"device {wanted!r} is not available; torch finds {', '.join(present)}")
    return torch.device(wanted)
