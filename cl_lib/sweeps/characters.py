"""3,755 printed Chinese characters, learned one at a time: a stand-in for HWDB."""

import hashlib
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor
from tqdm import tqdm

from cl_lib.model.results import provenance
from cl_lib.model.streams import Streams
from cl_lib.networks.features.cache import Features
from cl_lib.networks.features.directions import Directions
from cl_lib.networks.features.typefaces import Face, level_one, render, warp
from cl_lib.networks.owm.classes import SHRINKAGES, learn_classes

# Fixed before any learner ran. Faces that descend from one design are in one split.
FACES = {
    "train": (
        Face("Noto Sans", "NotoSansCJK-Regular.ttc", "fonts-noto-cjk", 2),
        Face("Noto Sans Bold", "NotoSansCJK-Bold.ttc", "fonts-noto-cjk", 2),
        Face("Noto Serif", "NotoSerifCJK-Regular.ttc", "fonts-noto-cjk", 2),
        Face("Noto Serif Bold", "NotoSerifCJK-Bold.ttc", "fonts-noto-cjk", 2),
        Face("AR PL SungtiL", "gbsn00lp.ttf", "fonts-arphic-gbsn00lp"),
        Face("AR PL KaitiM", "gkai00mp.ttf", "fonts-arphic-gkai00mp"),
        Face("AR PL UKai", "ukai.ttc", "fonts-arphic-ukai"),
        Face("BabelStone Han", "BabelStoneHan.ttf", "fonts-babelstone-han"),
    ),
    "validation": (
        Face("WenQuanYi Zen Hei", "wqy-zenhei.ttc", "fonts-wqy-zenhei"),
        Face("TW-Kai", "TW-Kai-98_1.ttf", "fonts-cns11643-kai"),
    ),
    "test": (
        Face("WenQuanYi Micro Hei", "wqy-microhei.ttc", "fonts-wqy-microhei"),
        Face("LXGW WenKai", "LXGWWenKai-Regular.ttf", "fonts-lxgw-wenkai"),
        Face("TW-Sung", "TW-Sung-98_1.ttf", "fonts-cns11643-sung"),
        Face("Hanazono Mincho", "HanaMinA.ttf", "fonts-hanazono"),
    ),
}
# A class has 16 samples, so Zeng et al.'s batch of 50 is the whole class.
SETTINGS: dict[str, Any] = {
    "owm_batch": (50, 4, 2),
    "squared_lr": (1e-4, 1e-2, 1.0),
    "softmax_lr": (1.0, 10.0, 100.0),
}
N_SEEDS, IMAGES_AT_ONCE = 3, 128


def characters() -> xr.Dataset:
    """Run every learner. Each seed draws its own warps, and its own order of the classes.

    Beside `learn_classes`' scores, `by_tenth` is the final accuracy on each tenth of the classes
    in the order taught, and `specimen` is the first character's percentage of ink in each face.
    """
    fonts = [(split, face.font()) for split, faces in FACES.items() for face in faces]
    names = level_one()
    drawn = [(split, render(font, names)) for split, font in tqdm(fonts, unit="face", leave=False)]
    images = {split: [page for own, page in drawn if own == split] for split in FACES}
    test, validation = (_labelled(images[split], names) for split in ("test", "validation"))

    runs = []
    for seed in range(N_SEEDS):
        rng = Streams(seed)["warps"]
        train = _labelled(images["train"] + [warp(page, rng) for page in images["train"]], names)
        run = learn_classes(train, test, validation, **SETTINGS, seed=seed, progress=True)
        runs.append(_summary(run.isel(seed=0, drop=True)))

    digest = hashlib.sha256()
    for _, page in drawn:
        digest.update(page.numpy().tobytes())
    specimen = np.stack([(100 * page[0]).round().numpy() for _, page in drawn]).astype(np.int8)
    sizes = {name: value for name, value in run.attrs.items() if name.startswith("n_")}
    return (
        xr.concat(runs, xr.DataArray(range(N_SEEDS), dims="seed"))
        .assign(specimen=(("face", "y", "x"), specimen))
        .assign_coords(
            face=[face.name for faces in FACES.values() for face in faces],
            split=("face", [split for split, _ in drawn]),
        )
        .assign_attrs(sizes | plan(), data_checksum=digest.hexdigest(), device="cpu")
    )


def plan() -> dict[str, Any]:
    """Return the attrs that say what `characters` runs."""
    faces = {split: [face.name for face in own] for split, own in FACES.items()}
    return provenance(
        "characters", faces=faces, **SETTINGS, shrinkages=SHRINKAGES, n_seeds=N_SEEDS, seed=0
    )


def _labelled(pages: list[Tensor], names: list[str]) -> tuple[Features, list[str]]:
    directions = Directions()
    rows = [directions(batch) for page in pages for batch in page.split(IMAGES_AT_ONCE)]
    return torch.cat(rows).numpy(), names * len(pages)


def _summary(run: xr.Dataset) -> xr.Dataset:
    tenth = (1 + 10 * run.turn // run.sizes["label"]).rename("tenth")
    totals = run[["correct", "n_test"]].groupby(tenth).sum()
    scores = xr.Dataset({name: run[name] for name in ("accuracy", "validation_accuracy", "alpha")})
    return scores.assign(by_tenth=totals.correct / totals.n_test)
