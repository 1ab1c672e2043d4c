"""The claims about random and adaptive activity gating: sections 5.1 and 5.2."""

import numpy as np
import xarray as xr

from cl_lib import prior
from cl_lib.checks import Check, equals, exceeds, matches, positive
from cl_lib.claims.claim import ERRATUM, Evidence, claim
from cl_lib.claims.runs import (
    GRID,
    IN_THE_LIMIT,
    LEVELS,
    N_SEEDS,
    WIDE,
    against_formulas,
    allowance,
    scores_match,
    wide,
)
from cl_lib.linear.simulation import simulate
from cl_lib.model.methods import (
    ActivityGating,
    AdaptiveGating,
    Vanilla,
)
from cl_lib.model.tasks import TaskPair
from cl_lib.theory.prediction import predict


@claim(
    "Section 5.1, Eq. 5",
    "Random gating acts as vanilla learning at the lower feature similarity αρa.",
    f"48 settings of ρa, ρb and α; {IN_THE_LIMIT}. The rival is vanilla learning at ρa.",
)
def gating_formulas() -> Evidence:
    tasks = TaskPair(GRID, GRID, **WIDE)
    return Evidence(against_formulas(tasks, ActivityGating(LEVELS), rival=Vanilla()))


@claim(
    "Section 5.1",
    "Transfer is best at α = min(ρb/ρa, 1). So gating hurts it if ρb ≥ ρa, and otherwise helps "
    "it as long as α ≥ ρb/ρa.",
    f"α in steps of 0.25, where the claim puts the best at 0.5 and at 1; {IN_THE_LIMIT}.",
)
def best_gate() -> Evidence:
    checks = {}
    for a, b in ((0.8, 0.4), (0.4, 0.8)):
        transfer, best = wide(a, b, ActivityGating((0.25, 0.5, 0.75, 1))).transfer, min(b / a, 1)
        lead = transfer.sel(alpha=best, drop=True) - transfer.drop_sel(alpha=best)
        checks[f"α = {best:g} leads at ({a}, {b})"] = exceeds(lead)
    return Evidence(checks)


@claim(
    "Section 5.1",
    "Retention tends to 1 as the gates grow sparse, but only while α is well above Ns/Nx.",
    f"(ρa, ρb) = (1, 0) and α = 0.003; {IN_THE_LIMIT}, with a loss of 5% as the rival. Then the "
    "same at the paper's sizes, where Ns/Nx = 0.01.",
)
def sparse_gates() -> Evidence:
    method = ActivityGating(0.003)
    limit, finite = wide(1, 0, method), simulate(TaskPair(1, 0), method, N_SEEDS)
    return Evidence(
        {
            "Retention is 1 in the limit": matches(
                limit.retention, 1.0, allowance(limit), rival=0.95
            ),
            "Below 1/2 at the paper's sizes": exceeds(0.5 - finite.retention),
        }
    )


@claim(
    "Section 5.1",
    "Over uniform similarities, mean transfer peaks at α = 3/4, mean retention falls as α grows, "
    "and at α = 3/4 both beat vanilla learning.",
    "The formulas, integrated exactly, with α in steps of 0.01.",
)
def gating_prior() -> Evidence:
    mean = prior.average(predict(prior.tasks(), ActivityGating(np.arange(1, 101) / 100)))
    gain = mean.sel(alpha=0.75) - mean.sel(alpha=1)
    return Evidence(
        {
            "The peak": equals(mean.transfer.idxmax(), 0.75),
            "The fall at each step": positive(-mean.retention.diff("alpha")),
            "Both gains": positive([gain.transfer, gain.retention]),
        }
    )


@claim(
    "Appendix B.1",
    "Even with the best α for each pair, mean transfer is only 1/4.",
    "The formula's best of 100 values of α, on 100 by 100 similarities; grids this fine err by "
    "less than 0.001.",
)
def best_gate_average() -> Evidence:
    transfer = predict(prior.tasks(100, 100), ActivityGating(np.arange(1, 101) / 100)).transfer
    return Evidence({"Mean transfer": equals(prior.average(transfer.max("alpha")), 1 / 4, 1e-3)})


@claim(
    "Appendix B.1, Fig. 8",
    "There are three phases. For ρb < ρa, dense gates lose both scores. Otherwise the scores "
    "trade off, except that retention rises over a range of large α if ρb ≥ 2ρa/3 + 1/(3ρa), or "
    "ρb ≥ 2√2/3 with ρa ≥ 1/√2.",
    "The slopes of the formulas in α against the stated regions, at 2,500 similarities. Points "
    "within 0.005 of a boundary are left out, since α moves in steps of 0.002.",
)
def gating_phases() -> Evidence:
    points = np.linspace(0.02, 1, 50)
    slopes = predict(TaskPair(points, points), ActivityGating(np.arange(1, 501) / 500)).diff(
        "alpha"
    )
    a, b = slopes.rho_a, slopes.rho_b
    upper = xr.where(a >= 1 / np.sqrt(2), 2 * np.sqrt(2) / 3, 2 * a / 3 + 1 / (3 * a))

    def misplaced(found: xr.DataArray, height: xr.DataArray) -> Check:
        return equals(((found != (height > 0)) & (abs(height) > 0.005)).sum(), 0)

    return Evidence(
        {
            "Rises of retention beyond α = ρb/ρa": equals(
                ((slopes.retention > 0) & (slopes.alpha > b / a + 0.005)).sum(), 0
            ),
            "Misplaced by the lower boundary": misplaced((slopes.transfer < 0).any("alpha"), a - b),
            "Misplaced by the upper boundary": misplaced(
                (slopes.retention > 0).any("alpha"), b - upper
            ),
        }
    )


@claim(
    "Section 5.2, Appendix B.1",
    "With few latents, adaptive gating keeps a share max(0, ρa(2ρb − ρa)) of the gate, which "
    "sets its scores.",
    "ρa = 1, α = 0.2, and ρb = 0.5 (where vanilla transfer is zero) or 0.8; 1,000 runs with 10⁸ "
    "inputs, and the paper's 30 latents and 10 outputs. The rival is a gate that is kept "
    "whole, as in vanilla learning.",
)
def adaptive_formulas() -> Evidence:
    def compare(n_s: int, n_y: int, n_seeds: int, allowed: float) -> dict[str, Check]:
        tasks, method = TaskPair(1, (0.5, 0.8), 10**8, n_s, n_y), AdaptiveGating(0.2)
        measured = simulate(tasks, method, n_seeds)
        theory, rival = predict(tasks, method), predict(tasks, Vanilla())
        return scores_match(measured, theory, allowance(measured) + allowed, rival)

    return Evidence(
        compare(30, 10, 1000, 0.0),
        "The readout must be large too. The probe's noise leaves a gap of up to 1/√(Ny Ns), "
        "which is allowed here, in 100 runs with 10 latents and 4,000 outputs.",
        compare(10, 4000, 100, 1 / np.sqrt(10 * 4000)),
    )


@claim(
    "Section 5.2",
    "On average, adaptive gating transfers more than random gating, at a relatively small cost "
    "in retention.",
    "Both formulas, integrated over uniform similarities, for α from 0.05 to 0.95. Gain and cost "
    "are taken as fractions of random gating's scores; in absolute terms the cost is the larger "
    "for dense gates.",
)
def adaptive_gain() -> Evidence:
    levels = np.arange(1, 20) / 20
    adaptive, random = (
        prior.average(predict(prior.tasks(60, 60), kind(levels)))
        for kind in (AdaptiveGating, ActivityGating)
    )
    gain = adaptive / random - 1
    return Evidence(
        {
            "The gain": positive(gain.transfer),
            "The gain less the cost": positive(gain.transfer + gain.retention),
        }
    )


@claim(
    "Fig. 4B, in the plotting code",
    "The mean transfer under adaptive gating is (149 + 451α − 390α²)/1260. The paper's text does "
    "not state this.",
    "The formula of the text, integrated on 200 by 200 similarities, which is good to 0.0001.",
    kind=ERRATUM,
)
def adaptive_plotted_average() -> Evidence:
    mean = prior.average(predict(prior.tasks(200, 200), AdaptiveGating(LEVELS)).transfer)
    return Evidence(
        {"The code's curve": equals(mean, np.polyval([-390, 451, 149], LEVELS) / 1260, 1e-4)},
        "The curve leaves out the text's max(0, ·). With it, the mean is "
        "(257 + 368α − 345α²)/1680.",
        {"With the max": equals(mean, np.polyval([-345, 368, 257], LEVELS) / 1680, 1e-4)},
    )
