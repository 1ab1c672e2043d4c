"""What a caller may choose about a figure."""

import os
from dataclasses import dataclass

from cl_lib.model import validation

PROFILE_NAMES = ("quick", "laptop", "paper")


@dataclass(frozen=True)
class Request:
    """The size of any network experiment, where MNIST is, and whether to rerun."""

    profile: str
    data: str | os.PathLike[str] | None
    recompute: bool

    def __post_init__(self) -> None:
        validation.one_of("profile", self.profile, PROFILE_NAMES)
        validation.flag("recompute", self.recompute)
