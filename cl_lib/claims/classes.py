"""Zeng et al.'s claims about thousands of classes, which only a stand-in has tested."""

from cl_lib import sweeps
from cl_lib.checks import exceeds
from cl_lib.claims.claim import Evidence, claim

SECTION = "Zeng et al., many classes"
STAND_IN = (
    "Tested on a stand-in only: stored runs on 3,755 printed characters, with a linear head on "
    "fixed features"
)
# On HWDB, 97.46% for joint training and 93.46% for OWM.
PUBLISHED_GAP = 0.04


@claim(
    SECTION,
    "OWM scales: learning 3,755 characters one at a time, it ends within 4 points of joint "
    "training.",
    f"{STAND_IN}. OWM has the authors' batch size, and joint training is least squares.",
)
def owm_many_classes() -> Evidence:
    accuracy = sweeps.load("characters").accuracy
    gap = accuracy.sel(learner="Joint ridge") - accuracy.sel(learner="OWM, batch 50")
    return Evidence({"Less than 4 points behind": exceeds(PUBLISHED_GAP - gap)})


@claim(
    SECTION,
    "Learning the same characters one at a time, SGD loses most of the accuracy of joint training.",
    f"{STAND_IN}. SGD has the loss and the learning rate that do best in validation.",
)
def sgd_many_classes() -> Evidence:
    result = sweeps.load("characters")
    half = result.accuracy.sel(learner="Joint ridge", drop=True) / 2
    sgd = result.sel(learner=result.learner.str.startswith("SGD"))
    tuned = sgd.accuracy.isel(learner=sgd.validation_accuracy.argmax("learner"))
    fast = sgd.accuracy.sel(learner=["SGD, squared loss, lr 1", "SGD, cross-entropy, lr 100"])
    return Evidence(
        {"Under half of joint training's accuracy": exceeds(half - tuned)},
        "The learning rate is large. With a small one, the order of the classes hardly matters.",
        {"Under half, at each loss's largest rate": exceeds(half - fast)},
    )
