"""How long and how fast each task is trained, and the error when that is too fast."""

from dataclasses import dataclass

MAX_STEPS = 10**9


@dataclass(frozen=True)
class Schedule:
    """Gradient steps per task, or None for the fixed point, and their learning rate."""

    steps: int | None
    lr: float
    # False when only the fixed point is wanted, so that any rate that reaches it will do.
    lr_is_binding: bool = True


class UnstableRateError(ArithmeticError):
    """The learning rate is at or above `stable_rate`, where gradient descent diverges."""

    def __init__(self, stable_rate: float) -> None:
        super().__init__(stable_rate)
        self.stable_rate = stable_rate
