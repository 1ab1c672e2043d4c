import numpy as np
import pytest
import xarray as xr

from cl_lib.checks import assert_exceeds, assert_matches, exceeds

# Mean 2 and standard error 1.
SAMPLES = xr.DataArray([1.0, 3.0], dims="seed")


def test_the_tolerance_is_four_standard_errors_plus_the_allowance():
    assert_matches(SAMPLES, 6.4, allowance=0.5)
    for expected in (6.6, -2.6):
        with pytest.raises(AssertionError, match=r"gap 4\.6, tolerance 4\.5"):
            assert_matches(SAMPLES, expected, allowance=0.5)


def test_exceeding_takes_four_standard_errors():
    assert_exceeds(SAMPLES, -2.1)
    for bound, words in (
        (-1.9, "Within the noise"),
        (2, "Within the noise"),
        (9, "Does not exceed"),
    ):
        with pytest.raises(AssertionError, match=words):
            assert_exceeds(SAMPLES, bound)


@pytest.mark.parametrize("check", [assert_matches, assert_exceeds])
def test_one_bad_point_fails_a_grid_and_is_named(check):
    offsets = xr.DataArray([5.0, -20.0, 5.0], coords={"alpha": [0.1, 0.2, 0.3]})
    with pytest.raises(AssertionError, match=r"alpha=0\.2"):
        check(SAMPLES + offsets, 7.0 if check is assert_matches else 0.0)


@pytest.mark.parametrize("check", [assert_matches, assert_exceeds])
def test_nothing_passes_by_default(check):
    with pytest.raises(AssertionError):
        check(xr.DataArray([1.0, 1.0, np.nan], dims="seed"), 1.0)
    with pytest.raises(ValueError, match="at least 2 runs"):
        check(SAMPLES[:1], 1.0)
    with pytest.raises(ValueError, match="align"):
        check(SAMPLES.expand_dims(alpha=[0.1]), xr.DataArray([2.0], coords={"alpha": [0.2]}))


@pytest.mark.parametrize(
    ("means", "passed", "undecided"),
    [
        ([9, 9], True, False),
        ([9, 1], False, True),
        ([-1, 9], False, True),
        ([1, -9], False, False),
        ([9, float("nan")], False, False),
    ],
)
def test_a_failed_check_is_undecided_unless_it_shows_the_opposite(means, passed, undecided):
    check = exceeds(xr.DataArray(means, dims="x") + xr.DataArray([-1, 1], dims="seed"))
    assert (check.passed, check.undecided) == (passed, undecided)
    assert f"margin {min(means[::-1]):.2g}" in check.description
