"""The claims about penalties on latent MNIST: section 7 and Appendix E.2."""

from dataclasses import replace

from cl_lib.checks import equals, exceeds
from cl_lib.claims.claim import Evidence, claim
from cl_lib.claims.stored import STORED, at_equal_error, by_metric, laptop, peaks

PAIRS = "pairs 0 to 2 are (ρa, ρb) = (0.2, 0.8), (0.5, 0.5) and (0.8, 0.2)"
PRICE = 0.05


@claim(
    "Section 7, Fig. 7F to H",
    "The layer-wise Fisher penalty retains well over a wide range of strengths, and better than "
    "the Euclidean penalty at various similarities.",
    f"{STORED}; {PAIRS}. Its retention at λ = 3 and 30, against the top of the Euclidean curve.",
)
def layerwise_beats_euclidean() -> Evidence:
    result = laptop("latent_penalties")
    layerwise = by_metric(result.retention.sel(strength=[3, 30]))[1]
    lead = layerwise - peaks(result)[0]
    return Evidence(
        {"At every pair": exceeds(lead)},
        "On average over the three pairs. At (0.8, 0.2) neither penalty retains anything.",
        {"The mean over the pairs": exceeds(lead.mean("pair"))},
    )


@claim(
    "Section 7, Fig. 7F to H",
    "In a network, the diagonal Fisher penalty retains more like the layer-wise one than like the "
    "Euclidean.",
    f"{STORED}; {PAIRS}. The tops of the three curves.",
)
def diagonal_near_layerwise() -> Evidence:
    euclidean, layerwise, diagonal = peaks(laptop("latent_penalties"))
    return Evidence({"Above half-way": exceeds(diagonal - (euclidean + layerwise) / 2)})


@claim(
    "Section 7, Fig. 7F to H",
    "Where both Fisher penalties do poorly, the diagonal one retains slightly more.",
    f"{STORED}. The tops of the two curves at (0.8, 0.2), the hardest of our pairs.",
)
def diagonal_ahead_when_poor() -> Evidence:
    _, layerwise, diagonal = peaks(laptop("latent_penalties").isel(pair=2))
    return Evidence({"Diagonal above layer-wise": exceeds(diagonal - layerwise)})


@claim(
    "Our own question",
    "At an equal error on the new task, the layer-wise penalty retains more than the other two.",
    f"{STORED}, with task 1 learned freely; {PAIRS}. Each penalty's strength is interpolated to "
    f"where it adds {PRICE} to the error on task 2.",
)
def layerwise_at_equal_error() -> Evidence:
    euclidean, layerwise, diagonal = at_equal_error(laptop("latent_tradeoff"), PRICE)
    return Evidence(
        {
            "Above the Euclidean": exceeds(layerwise - euclidean),
            "Above the diagonal": exceeds(layerwise - diagonal),
        }
    )


@claim(
    "Appendix E.2, Fig. 10E and F",
    "With a strength for each layer, the layer-wise penalty retains more than the diagonal once "
    "the output layer's is large.",
    f"{STORED}, at (0.5, 0.5), with the output layer's λ at 30 and the hidden layer's at 0.03, 1 "
    "and 30.",
)
def strong_output_layer() -> Evidence:
    retention = laptop("layer_strengths").retention.sel(output_strength=30)
    gain = retention.sel(variant="layerwise") - retention.sel(variant="diagonal")
    return Evidence({"At each strength of the hidden layer": exceeds(gain)})


@claim(
    "Appendix E.2, Fig. 11",
    "With three hidden layers, the layer-wise penalty retains more than both of the others.",
    f"{STORED}; {PAIRS}. The tops of the three curves, for λ up to 30.",
)
def deep_layerwise() -> Evidence:
    euclidean, layerwise, diagonal = peaks(laptop("deep_penalties"))
    return Evidence(
        {
            "Above the Euclidean": exceeds(layerwise - euclidean),
            "Above the diagonal": exceeds(layerwise - diagonal),
        }
    )


@claim(
    "Fig. 11",
    "In the deep network, learning is unstable at strengths above 100.",
    "One run of the quick profile's deep network at the paper's learning rate of 0.01, for one "
    "epoch a task, under each penalty. We count the runs that diverge.",
)
def deep_instability() -> Evidence:
    # Late, so that the linear model's claims do not wait for torch.
    from cl_lib import networks
    from cl_lib.networks.methods import METRICS
    from cl_lib.sweeps.mnist import deep

    profile = replace(deep(networks.PROFILES["quick"]), lr=0.01, epochs=1, retention_epochs=1)
    diverged = sum(
        networks.train(
            networks.LatentMNIST(0.5, 0.5),
            networks.Penalized(metric, [100, 300]),
            profile=profile,
            n_seeds=1,
            on_divergence="record",
        ).diverged.values[:, 0]
        for metric in METRICS
    )
    return Evidence({"None at λ = 100 and all three at 300": equals(diverged, [0, 3])})


@claim(
    "Appendix E.2",
    "The layer-wise approximation is closer to the true Fisher metric than the diagonal is.",
    "Four networks of the quick profile after task 1. For each layer, the cosine between the exact "
    "Gauss-Newton block and each approximation, estimated on 1,000 training digits.",
)
def layerwise_is_closer() -> Evidence:
    from cl_lib.claims.curvature import cosines

    layerwise, diagonal = cosines(n_seeds=4)
    return Evidence({"In both layers": exceeds(layerwise - diagonal)})
