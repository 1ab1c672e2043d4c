from functools import cache

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import cl_lib as cl
from cl_lib import figures, networks

table_of = cache(figures.compute)


@pytest.mark.parametrize("number", figures.NUMBERS)
def test_the_csv_alone_redraws_the_image(number, tmp_path):
    before = dict(mpl.rcParams)
    image, csv = figures.save(number, tmp_path / "new folder")
    assert dict(mpl.rcParams) == before
    table = pd.read_csv(csv)
    assert np.isfinite(table.value).all()
    figures.draw(number, table).savefig(tmp_path / "again.png")
    assert np.abs(imread(image) - imread(tmp_path / "again.png")).mean() < 1e-4


def test_figure_1_moves_pixels_in_c_and_labels_in_d():
    part = dict(iter(table_of(1).groupby(["panel", "task"])))
    digits = networks.load_mnist(full=False)
    seven = part["C", 0].query("digit == 7").value
    np.testing.assert_array_equal(seven, digits.test_images[digits.test_labels == 7][0])
    assert sorted(part["C", 0].value) == sorted(part["C", 1].value)
    assert list(part["C", 0].value) != list(part["C", 1].value)
    assert (part["C", 1].label == part["C", 1].digit).all()
    assert list(part["D", 0].value) == list(part["D", 1].value)
    assert (part["D", 1].label == part["D", 1].digit).mean() == 0.5


@pytest.mark.parametrize(
    ("panel", "quantity"), [("B", "transfer"), ("D", "retention"), ("F", "retention")]
)
def test_figure_2_plots_the_simulator_and_the_formula(panel, quantity):
    rows = table_of(2).query("panel == @panel and rho_a == 0.6 and rho_b == 1").set_index("source")
    tasks = cl.TaskPair(0.6, 1)
    runs = cl.simulate(tasks, cl.Vanilla(), steps=100)[quantity]
    assert rows.value["simulation"] == pytest.approx(float(runs.mean()))
    assert rows.sd["simulation"] == pytest.approx(float(runs.std(ddof=1)))
    assert rows.value["theory"] == pytest.approx(float(cl.predict(tasks, cl.Vanilla())[quantity]))


def test_figure_2_marks_where_retention_is_flat():
    extrema = table_of(2).query("panel == 'G' and quantity != 'retention' and rho_a < 1")
    assert len(extrema) == 50
    for a, b in zip(extrema.rho_a, extrema.value, strict=True):
        left, right = cl.predict(cl.TaskPair([a - 1e-5, a + 1e-5], b), cl.Vanilla()).retention
        assert abs(right - left) < 1e-12


def test_an_unknown_figure_leaves_no_folder(tmp_path):
    with pytest.raises(ValueError, match="no figure 99; it has 1, 2"):
        figures.save(99, tmp_path / "new")
    assert not (tmp_path / "new").exists()
