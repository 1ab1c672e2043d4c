"""A claim, its evidence, and the rule that turns the evidence into a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cl_lib.checks import Check

HOLDS = "holds"
CONDITIONAL = "holds under a condition"
UNDECIDED = "is not settled"
FAILS = "does not hold"


@dataclass(frozen=True)
class Evidence:
    """Named checks of a claim as it is stated and, where we know of one, under a condition."""

    as_stated: Mapping[str, Check]
    condition: str = ""
    under_condition: Mapping[str, Check] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.as_stated or bool(self.condition) != bool(self.under_condition):
            raise ValueError("evidence needs a check of the claim, and one for any condition")

    @property
    def verdict(self) -> str:
        """Whether the claim holds, needs its condition, lacks the runs to tell, or fails."""
        if all(check.passed for check in self.as_stated.values()):
            return HOLDS
        if self.condition and all(check.passed for check in self.under_condition.values()):
            return CONDITIONAL
        if all(check.passed or check.undecided for check in self.as_stated.values()):
            return UNDECIDED
        return FAILS


@dataclass(frozen=True)
class Claim:
    """A statement of the source, in our words, and the test that we put it to."""

    name: str
    section: str
    statement: str
    test: str
    gather: Callable[[], Evidence]


def claim(section: str, statement: str, test: str) -> Callable[[Callable[[], Evidence]], Claim]:
    """Turn a function that gathers evidence into a claim of the same name."""
    return lambda gather: Claim(gather.__name__.replace("_", "-"), section, statement, test, gather)
