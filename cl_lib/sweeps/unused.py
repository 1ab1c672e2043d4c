"""Say that an option was given where it changes nothing."""

import warnings
from collections.abc import Sequence


class UnusedWarning(UserWarning):
    """Some options have no effect. `names` are their keywords, which a command spells its way."""

    def __init__(self, names: Sequence[str], reason: str) -> None:
        super().__init__(names, reason)
        self.names, self.reason = names, reason

    def __str__(self) -> str:
        verb = "has" if len(self.names) == 1 else "have"
        return f"{', '.join(self.names)} {verb} no effect, because {self.reason}"


def warn(reason: str, **given: object) -> None:
    """Warn of those options that are neither None nor False."""
    if names := [name for name, value in given.items() if value is not None and value is not False]:
        warnings.warn(UnusedWarning(names, reason), stacklevel=3)
