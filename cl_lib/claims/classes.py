"""Zeng et al.'s claims about thousands of classes, which only a stand-in has tested."""

from dataclasses import replace

import xarray as xr

from cl_lib import sweeps
from cl_lib.checks import exceeds
from cl_lib.claims.claim import Evidence, claim

SECTION = "Zeng et al., many classes"
STAND_IN = (
    "Tested on a stand-in only: stored runs on 3,755 printed characters, with a linear head on "
    "fixed features, which are not centred, as in the authors' script. SGD has the loss and the "
    "learning rate that do best in validation"
)
# On HWDB, 97.46% for joint training and 93.46% for OWM.
PUBLISHED_GAP = 0.04


def _accuracies() -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """Return the test accuracies of joint training, OWM, and the SGD that validation chose."""
    scores = sweeps.load("characters").uncentred
    sgd = scores.sel(contender=scores.contender.str.startswith("SGD"))
    tuned = sgd.isel(contender=sgd.sel(scored_on="validation", drop=True).argmax("contender"))
    joint, owm = (scores.sel(contender=name) for name in ("Joint ridge", "OWM, batch 50"))
    return joint.sel(scored_on="test"), owm.sel(scored_on="test"), tuned.sel(scored_on="test")


@claim(
    SECTION,
    "OWM scales: learning 3,755 characters one at a time, it ends within 4 points of joint "
    "training.",
    f"{STAND_IN}. OWM has the authors' batch size, and joint training is least squares. If SGD "
    "comes within 4 points too, the stand-in is too easy to settle the claim.",
    reduced=True,
)
def owm_many_classes() -> Evidence:
    joint, owm, sgd = _accuracies()
    too_hard_for_sgd = exceeds(joint - sgd, PUBLISHED_GAP)
    return Evidence(
        {
            "OWM is less than 4 points behind": exceeds(PUBLISHED_GAP - (joint - owm)),
            "SGD is more than 4 points behind": replace(
                too_hard_for_sgd, undecided=not too_hard_for_sgd.passed
            ),
        }
    )


@claim(
    SECTION,
    "Learning the same characters one at a time, SGD loses most of the accuracy of joint training.",
    f"{STAND_IN}. Our source does not give the authors' rate.",
    reduced=True,
)
def sgd_many_classes() -> Evidence:
    joint, _, sgd = _accuracies()
    return Evidence({"Under half of joint training's accuracy": exceeds(joint / 2 - sgd)})
