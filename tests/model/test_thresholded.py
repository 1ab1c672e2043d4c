import numpy as np
import pytest
import xarray as xr
from scipy.integrate import quad
from scipy.stats import norm

import cl_lib as cl
from cl_lib.checks import assert_matches
from cl_lib.model.thresholded import moments, pair_moment


def psi(x, h):
    return np.sign(x) * np.maximum(0, np.abs(x) - h)


@pytest.mark.parametrize("alpha", [0.05, 0.6, 1])
def test_the_threshold_lets_a_fraction_alpha_through(alpha):
    assert 2 * norm.sf(cl.SoftThreshold(alpha).threshold) == pytest.approx(alpha)


@pytest.mark.parametrize("r", [-1, -0.7, 0, 0.3, 0.999, 1])
@pytest.mark.parametrize(("t1", "t2"), [(0.5, 0.5), (0.1, 1.7)])
def test_the_closed_form_is_the_integral(t1, t2, r):
    spread = max(np.sqrt(1 - r**2), 1e-12)

    def ramp(mean):
        return mean * norm.cdf(mean / spread) + spread * norm.pdf(mean / spread)

    def integrand(z):
        return 2 * (z - t1) * norm.pdf(z) * (ramp(r * z - t2) - ramp(-r * z - t2))

    integral = quad(integrand, t1, 12, points=[max(t1, t2)], epsabs=1e-12)[0]
    assert pair_moment(*np.array([t1, t2, r], float)) == pytest.approx(integral, abs=1e-9)


@pytest.mark.parametrize("n_s", [1, 3, 30])
@pytest.mark.parametrize("h", [0.01, 0.6, 3.0])
def test_the_series_agrees_with_the_closed_form(n_s, h):
    A = np.random.default_rng(0).standard_normal((250, n_s)) / np.sqrt(n_s)
    length = np.linalg.norm(A, axis=1)
    scale = np.outer(length, length)
    plain = scale * pair_moment(h / length[:, None], h / length, np.clip(A @ A.T / scale, -1, 1))
    np.testing.assert_allclose(moments(A, h).second, plain, atol=1e-12)


@pytest.mark.parametrize("h", [0, 0.7])
def test_both_moments_agree_with_samples(h):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((5, 3))
    A = np.vstack([A, -A[0], 0 * A[0]])
    s = rng.standard_normal((60, 3, 5000))
    x, exact = psi(A @ s, h), moments(A, h)
    for sampled, expected in ((x @ x.mT, exact.second), (x @ s.mT, exact.cross)):
        assert_matches(
            xr.DataArray(sampled / 5000, dims=("seed", "i", "j")),
            xr.DataArray(expected, dims=("i", "j")),
        )
