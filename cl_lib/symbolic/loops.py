"""Isserlis' theorem on a product of traces: pair the factors, and count the index loops.

Every factor has a row and a column index, and shares each with a neighbour in its trace.
Pairing two factors forces their indices to be equal. The indices then fall into loops, and
each loop is summed freely over its range.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import sympy as sp

from cl_lib.symbolic.symbols import (
    A1,
    A2,
    B1,
    B2,
    D1,
    D2,
    GATES,
    N_s,
    N_x,
    N_y,
    alpha,
    rho_a,
    rho_b,
    rho_g,
)
from cl_lib.symbolic.words import Word

Pairs = tuple[tuple[int, int], ...]

# A loop over the inputs passes through no gate, through one of them, or through both.
_BIT = {D1: 1, D2: 2}


class Tally(NamedTuple):
    """All that the weight of a pairing depends on."""

    n_pairs: int
    mixed_features: int  # pairs of A1 with A2
    mixed_readouts: int  # pairs of B1 with B2
    latent_loops: int
    output_loops: int
    input_loops: tuple[int, ...]  # the gates on each, as bits

    def weight(self) -> sp.Expr:
        """Return the pairs' covariances, times the sum over every loop."""
        covariances = rho_a**self.mixed_features * rho_b**self.mixed_readouts / N_s**self.n_pairs
        free = N_s**self.latent_loops * N_y**self.output_loops
        return covariances * free * _sum_over_inputs(self.input_loops)


class Network:
    """The indices of a product of traces. Factors are numbered from left to right."""

    def __init__(self, traces: Sequence[Word]) -> None:
        self.letters = [letter for word in traces for letter in word]
        # Index k lies to the left of factor k. A trace's last factor closes on its first.
        self._ends: list[tuple[int, int]] = []
        for word in traces:
            start = len(self._ends)
            for offset, letter in enumerate(word):
                left, right = start + offset, start + (offset + 1) % len(word)
                self._ends.append((right, left) if letter.transposed else (left, right))
        self._features, self._readouts, self._gates = (
            [k for k, letter in enumerate(self.letters) if letter.matrix in family]
            for family in ((A1, A2), (B1, B2), GATES)
        )
        self._is_second = [letter.matrix in (A2, B2) for letter in self.letters]
        self._bits = [(self._ends[k][0], _BIT[self.letters[k].matrix]) for k in self._gates]
        self._inputs = {self._ends[k][0] for k in self._features + self._gates}
        self._outputs = {self._ends[k][0] for k in self._readouts}
        self._latents = {self._ends[k][1] for k in self._features + self._readouts}

    def count(self) -> int:
        """Return the number of pairings: (2n - 1)!! for 2n factors of each family."""
        return math.prod(
            0 if len(family) % 2 else math.prod(range(1, len(family), 2))
            for family in (self._features, self._readouts)
        )

    def pairings(self) -> Iterator[tuple[Pairs, Tally]]:
        """Yield each pairing. Features and readouts are independent, so never pair up."""
        if not self.count():
            return
        of_readouts = list(_pairings(self._readouts))
        for features in _pairings(self._features):
            for readouts in of_readouts:
                yield features + readouts, self._tally(features, readouts)

    def _tally(self, features: Pairs, readouts: Pairs) -> Tally:
        parent = list(range(len(self.letters)))

        def loop(index: int) -> int:
            while parent[index] != index:
                index = parent[index]
            return index

        equal = [self._ends[k] for k in self._gates]  # a gate is diagonal
        for first, second in features + readouts:
            equal += zip(self._ends[first], self._ends[second], strict=True)
        for one, other in equal:
            parent[loop(one)] = loop(other)

        gates_on = dict.fromkeys(map(loop, self._inputs), 0)
        for index, bit in self._bits:
            gates_on[loop(index)] |= bit
        return Tally(
            n_pairs=len(features) + len(readouts),
            mixed_features=sum(self._is_second[i] != self._is_second[j] for i, j in features),
            mixed_readouts=sum(self._is_second[i] != self._is_second[j] for i, j in readouts),
            latent_loops=len(set(map(loop, self._latents))),
            output_loops=len(set(map(loop, self._outputs))),
            input_loops=tuple(sorted(gates_on.values())),
        )


def _pairings(factors: list[int]) -> Iterator[Pairs]:
    if not factors:
        yield ()
        return
    first, *rest = factors
    for position, partner in enumerate(rest):
        for others in _pairings(rest[:position] + rest[position + 1 :]):
            yield ((first, partner), *others)


def _chance_open(gates: int) -> sp.Expr:
    """Return the chance that an input is open at the gates named by the bits."""
    second_given_first = rho_g + (1 - rho_g) * alpha
    return alpha * second_given_first if gates == _BIT[D1] | _BIT[D2] else alpha


@cache
def _sum_over_inputs(loops: tuple[int, ...]) -> sp.Expr:
    """Sum the expected product of gates over the input that each loop stands on.

    Loops on different inputs have independent gates, but loops on the same input share
    them, and a gate squared is the gate. So we count the ways for loops to coincide: each
    in turn takes a new input or joins one that is taken.
    """
    ways: Counter[tuple[int, ...]] = Counter({(): 1})
    for gates in filter(None, loops):
        extended: Counter[tuple[int, ...]] = Counter()
        for taken, count in ways.items():
            extended[tuple(sorted((*taken, gates)))] += count
            for k, there in enumerate(taken):
                extended[tuple(sorted((*taken[:k], there | gates, *taken[k + 1 :])))] += count
        ways = extended
    gated = sum(
        count * math.prod((N_x - k) * _chance_open(gates) for k, gates in enumerate(taken))
        for taken, count in ways.items()
    )
    return N_x ** loops.count(0) * gated
