"""How large a network experiment is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from cl_lib.model import validation

MAX_WIDTH = 20_000


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The data, network and schedule of an experiment. Vary one with `dataclasses.replace`.

    The paper's text and its published code differ on `init`, `loss` and `probe`. The
    defaults follow the code.

    Attributes:
        name: What figures call it.
        full_data: All of MNIST, or the sample inside the package.
        width: The number of units in the first hidden layer.
        lr: The learning rate of plain SGD.
        epochs: Passes over the data per task.
        retention_epochs: The epochs of the second task after which retention is measured.
        n_seeds: The number of runs, unless `train` is told otherwise.
        batch_size: Digits per step.
        init: A layer's initial weights have a standard deviation of 1 over its
            "fan_in" (code) or its "fan_out" (text); "lecun" is 1 over the root of its fan-in.
        loss: The squared error's "mean" over outputs (code), or "half_norm", half its sum
            over outputs (text). Both are averaged over the batch.
        reshuffle: Whether each epoch has a new order of digits, or all share one (code).
        deeper: The widths of any further hidden layers.
        probe: Adaptive gating compares the probe with the error "attained" on the first task
            (code), or with "zero" error (text).
        earlier_rho_a: A Fisher penalty on the first task needs an earlier task's inputs. This
            is the fraction of their pixels in place. The code uses the pair's rho_a.

    >>> from dataclasses import replace
    >>> replace(PROFILES["quick"], name="as the text", init="fan_out").width
    128
    """

    name: str
    full_data: bool
    width: int
    lr: float
    epochs: int
    retention_epochs: int
    n_seeds: int
    batch_size: int = 300
    init: Literal["fan_in", "fan_out", "lecun"] = "fan_in"
    loss: Literal["mean", "half_norm"] = "mean"
    reshuffle: bool = False
    deeper: Sequence[int] = ()
    probe: Literal["attained", "zero"] = "attained"
    earlier_rho_a: float = 0.5

    def __post_init__(self) -> None:
        epochs = validation.whole_number("epochs", self.epochs, 1)
        if not validation.is_sequence(self.deeper):
            raise TypeError(f"deeper must be a list of widths, got {self.deeper!r}")
        validation.store(
            self,
            full_data=validation.flag("full_data", self.full_data),
            width=validation.whole_number("width", self.width, 1, MAX_WIDTH),
            lr=validation.positive_number("lr", self.lr),
            epochs=epochs,
            retention_epochs=validation.whole_number(
                "retention_epochs", self.retention_epochs, 1, epochs
            ),
            n_seeds=validation.whole_number("n_seeds", self.n_seeds, 1),
            batch_size=validation.whole_number("batch_size", self.batch_size, 1),
            init=validation.one_of("init", self.init, ("fan_in", "fan_out", "lecun")),
            loss=validation.one_of("loss", self.loss, ("mean", "half_norm")),
            reshuffle=validation.flag("reshuffle", self.reshuffle),
            deeper=tuple(
                validation.whole_number("a width in deeper", width, 1, MAX_WIDTH)
                for width in self.deeper
            ),
            probe=validation.one_of("probe", self.probe, ("attained", "zero")),
            earlier_rho_a=validation.number("earlier_rho_a", self.earlier_rho_a, 0, 1),
        )


# All three have the paper's lr x steps: 200 for a task, and 20 before retention is measured.
_QUICK = Profile(
    name="quick", full_data=False, width=128, lr=0.25, epochs=20, retention_epochs=2, n_seeds=3
)
_LAPTOP = Profile(
    name="laptop", full_data=True, width=256, lr=0.05, epochs=20, retention_epochs=2, n_seeds=3
)
_PAPER = Profile(
    name="paper", full_data=True, width=1500, lr=0.01, epochs=100, retention_epochs=10, n_seeds=10
)
PROFILES: Mapping[str, Profile] = MappingProxyType({p.name: p for p in (_QUICK, _LAPTOP, _PAPER)})


def as_profile(profile: str | Profile) -> Profile:
    """Return the profile itself, or the one with that name."""
    if isinstance(profile, Profile):
        return profile
    return PROFILES[validation.one_of("profile", profile, PROFILES)]
