import csv
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cl_lib as cl
from cl_lib.forecasting import spreadsheets, table


def frame(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 3)).round(4)
    data = pd.DataFrame(X, columns=["rain", "sun", "wind speed"])
    return data.assign(crop=(X @ [1, seed, 0]).round(4), kind=np.where(X[:, 0] > 0, "rye", "maïs"))


FIRST, SECOND = frame(1), frame(2)
CLEAN = FIRST.to_csv(index=False)
LINES = CLEAN.splitlines()
GERMAN = FIRST.to_csv(index=False, sep=";", decimal=",")
QUOTED = FIRST.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
TARGETS = ["crop", "kind"]
EXPECTED = cl.forecast(
    [(f.drop(columns=TARGETS), f[TARGETS]) for f in (SECOND, FIRST)], cl.Vanilla()
)


@pytest.fixture
def forecast_of(tmp_path):
    def run(content, **options):
        (tmp_path / "b.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        SECOND.to_csv(tmp_path / "a.csv", index=False)
        paths = {"task 0": tmp_path / "a.csv", "task 1": str(tmp_path / "b.csv")}
        return cl.forecast(paths, cl.Vanilla(), **{"targets": TARGETS} | options)

    return run


SAVED = {
    "clean": CLEAN,
    "semicolons": FIRST.to_csv(index=False, sep=";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": FIRST.to_csv(index=False, decimal=","),
    "tabs": FIRST.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n".join(["", LINES[0], "", *LINES[1:9], ",,,,", "  ", *LINES[9:], "", ""]),
    "titles": "Harvest, by field; 2025\nTarget;crop;kind\n;;;;\n" + GERMAN,
    "title with an open quote": 'Rain in ", by field\n"Draft\n' + CLEAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "other order and case": FIRST.iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False),
    "spaces": CLEAN.replace(",", " , "),
    "row numbers": FIRST.to_csv(),
    "separators at the ends": CLEAN.replace("\n", ",,\n"),
    "separators at the ends of rows only": "\n".join([LINES[0], *(f"{x}," for x in LINES[1:])]),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "accents as macOS writes them": CLEAN.replace("ï", "i\N{COMBINING DIAERESIS}"),
    "spaces round quoted cells": QUOTED.replace(",", " , "),
    "R's write.table": FIRST.to_csv(sep=" ", index=False),
    "bars": FIRST.to_csv(index=False, sep="|"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "remarks": "\n".join(["# made by a script", *LINES[:9], "# wet, cold", *LINES[9:]]),
    "labels in capitals": CLEAN.replace("rye", "Rye"),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("cells_per_chunk", [50, 10**6])
def test_a_file_as_people_save_it_gives_the_clean_result(
    forecast_of, form, cells_per_chunk, monkeypatch
):
    monkeypatch.setattr(spreadsheets, "_CELLS_PER_CHUNK", cells_per_chunk)
    xr.testing.assert_allclose(forecast_of(SAVED[form]), EXPECTED, atol=1e-9)


def with_kinds(cells):
    """Return the clean file, with these raw texts as the last cells of the lines so numbered."""
    rows = [line.rsplit(",", 1) for line in LINES]
    return "".join(f"{rest},{cells.get(k, last)}\n" for k, (rest, last) in enumerate(rows, 1))


def changed(row, column, value, **form):
    data = FIRST.astype(object)
    data.loc[row, column] = value
    return data.to_csv(index=False, **form)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(3, "sun", None), "missing .* at row 5, column 'sun';"),
        ("Title\n\n" + changed(3, "crop", "NA"), "at row 7, column 'crop';"),
        (changed(0, "kind", " "), "at row 2, column 'kind';"),
        (changed(3, "sun", "inf"), "at row 5, column 'sun';"),
        (CLEAN + "1,2\n", "row 42, column 'wind speed'; row 42, column 'crop'"),
        (changed(8, "rain", "dry"), "row 10, column 'rain' of task 1 holds 'dry'"),
        (GERMAN + "1.5;1;1;1;rye\n", "row 42, column 'rain' .* '1.5', .* decimal mark ','"),
        (changed(8, "crop", "lots"), "'crop' holds both numbers and text.*'lots'"),
        (CLEAN + "1,2,3,4,rye,5\n", "row 42 of task 1 has a value in column 6"),
        (CLEAN + "1,2,3,4,rye,5,6,7\n", "row 42 of task 1 has a value in column 6"),
        (CLEAN.replace("crop", "corp"), "no column 'crop'; its header seems to be 'rain'"),
        (CLEAN.replace("sun", "Rain"), "several columns of one name: 'rain', 'Rain'"),
        (CLEAN.replace("sun", "moon"), "task 1 lacks the input columns 'sun' of task 0"),
        (FIRST.assign(id=1).to_csv(index=False), "task 0 lacks the input columns 'id' of task 1"),
        ("a;crop;kind\n1,250;2;rye\n", "'1,250' in task 1 could be a decimal or thousands"),
        (CLEAN.encode("cp1252"), r"b\.csv is not UTF-8 text.*--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.replace("ï", "i").encode("utf-16-le"), "--encoding"),
        ("\n".join(LINES[1:]), "If it has none, pass --no-header"),
        (GERMAN + "1;1;1;1.250;rye\n", "row 42, column 'crop' .* '1.250' among decimal commas"),
        (with_kinds({30: '"rye'}), r"line 30 of .*b\.csv has a quotation mark that is not closed"),
        (with_kinds({5: '"rye', 9: '"rye"'}), "line 5 of .* quotation mark"),
        (with_kinds({5: '"', 9: '"'}), "line 5 of task 1 .* not closed until line 9"),
        (with_kinds({5: '"', 7: "rye\n1,2", 9: '"'}), "line 5 of task 1 .* until line 10"),
        (with_kinds({3: '"two\nlines"', 41: '"rye'}), "line 42 of .* quotation mark"),
        (with_kinds({3: '"two\nlines"', 9: ""}), "at row 9, column 'kind'"),
        (LINES[0], "a header and no rows"),
        ("", "no columns separated by"),
        (",".join([*map(str, range(4097)), *TARGETS]), "4,097 input columns, above the limit"),
    ],
    ids=range(29),
)
def test_a_file_that_cannot_be_read_gets_a_message_with_the_cause(forecast_of, content, message):
    with pytest.raises(ValueError, match=message):
        forecast_of(content)


def test_columns_can_be_ignored_and_targets_must_be_named(forecast_of):
    content = FIRST.assign(Farmer="someone").to_csv(index=False)
    xr.testing.assert_allclose(forecast_of(content, ignore="farmer"), EXPECTED, atol=1e-9)
    with pytest.raises(ValueError, match="no data set has the column 'framer'"):
        forecast_of(CLEAN, ignore="framer")
    with pytest.raises(ValueError, match="name the target columns"):
        forecast_of(CLEAN, targets=[])


def test_the_decimal_mark_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_text("x;y\n1,250;2,500\n")
    read = spreadsheets.read_csv("a", tmp_path / "a.csv", table.Layout(["y"], (), ","))
    assert (read.inputs.item(), float(read.targets.y.item())) == (1.25, 2.5)


def of_both(tmp_path, save, **options):
    """Forecast from both frames, saved in one way."""
    paths = {f"task {k}": tmp_path / f"{k}.csv" for k in range(2)}
    for path, data in zip(paths.values(), (SECOND, FIRST), strict=True):
        save(data, path)
    return cl.forecast(paths, cl.Vanilla(), **{"targets": TARGETS} | options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac-roman"])
def test_the_encoding_can_be_named(tmp_path, encoding):
    result = of_both(tmp_path, lambda f, path: f.to_csv(path, encoding=encoding), encoding=encoding)
    xr.testing.assert_allclose(result, EXPECTED, atol=1e-9)
    assert json.loads(result.attrs["classes"]) == {"kind": ["maïs", "rye"]}


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}, {"sep": " "}])
@pytest.mark.parametrize("above", ["", "Harvest, by field\n", "# a,b,c,d,e\n"])
def test_a_file_without_a_header_has_numbered_columns_and_loses_no_row(tmp_path, form, above):
    def save(data, path):
        path.write_text(above + data.to_csv(header=False, index=False, **form), "utf-8")

    result = of_both(tmp_path, save, header=False, targets=["4", "5"])
    xr.testing.assert_allclose(result, EXPECTED, atol=1e-9)
    with pytest.raises(ValueError, match=r"no column '0'; .* named 1 to 5"):
        of_both(tmp_path, save, header=False, targets="0")


@pytest.mark.parametrize(
    ("names", "options"),
    [(["a", "b", "2021", "2020"], {}), (["700", "600", "500", "1"], {"header": True})],
)
def test_a_header_may_name_its_target_by_a_number(tmp_path, names, options):
    def saved_as(columns):
        return lambda data, path: data.iloc[:, :4].to_csv(path, header=columns, index=False)

    result = of_both(tmp_path, saved_as(names), targets=names[-1], **options)
    xr.testing.assert_allclose(result, of_both(tmp_path, saved_as(list("abcd")), targets="d"))


@pytest.mark.parametrize("row", [0, 6])
def test_a_row_of_data_is_no_header_though_it_holds_the_targets_number(tmp_path, row):
    def save(data, path):
        values = data.iloc[:, :4].copy()
        values.iloc[row] = [0.7, -0.3, 0.2, 4]
        values.to_csv(path, header=False, index=False, float_format="%g")

    with pytest.raises(ValueError, match=f"only row {row + 1} .* looks like data.*--no-header"):
        of_both(tmp_path, save, targets="4")


def test_a_header_may_be_numbers(tmp_path):
    def save(data, path):
        data.set_axis(range(5), axis=1).to_csv(path)

    xr.testing.assert_allclose(of_both(tmp_path, save, targets=["3", "4"]), EXPECTED, atol=1e-9)


def test_incomplete_rows_can_be_dropped_and_are_counted(forecast_of):
    gaps = ["1,,3,4,oat", "1,2,3,NA,oat", "1,2,3,4, ? ", "inf,2,3,4,oat", "1,2"]
    content = "\n".join([*LINES[:9], *gaps, *LINES[9:]])
    result = forecast_of(content, drop_incomplete=True)
    xr.testing.assert_allclose(result, EXPECTED, atol=1e-9)
    assert result.attrs["n_incomplete"] == [0, 5]
    with pytest.raises(ValueError, match="--drop-incomplete"):
        forecast_of(content)
    with pytest.raises(ValueError, match="19 rows, without its 5 incomplete ones"):
        forecast_of("\n".join(LINES[:20] + gaps), drop_incomplete=True)

    gappy = pd.concat([FIRST, FIRST[:2].assign(sun=np.nan)])
    result = cl.forecast([SECOND, gappy], cl.Vanilla(), targets=TARGETS, drop_incomplete=True)
    xr.testing.assert_allclose(result, EXPECTED, atol=1e-9)


def test_a_text_column_is_coded_one_hot_over_the_categories_of_all_tasks(tmp_path):
    frames = [SECOND.assign(soil=["clay", "Sand"] * 20), FIRST.assign(soil=["sand", "peat"] * 20)]
    by_hand = [
        f.drop(columns="soil").assign(
            **{s: f.soil.str.lower() == s for s in ("clay", "peat", "sand")}
        )
        for f in frames
    ]
    expected = cl.forecast(by_hand, cl.Vanilla(), targets=TARGETS)
    paths = {"task 0": tmp_path / "a.csv", "task 1": tmp_path / "b.csv"}
    frames[0].to_csv(paths["task 0"])
    frames[1].iloc[:, ::-1].to_csv(paths["task 1"], sep=";", decimal=",")
    for data in (frames, paths):
        result = cl.forecast(data, cl.Vanilla(), targets=TARGETS, categorical="SOIL")
        xr.testing.assert_allclose(result, expected, atol=1e-9)
        assert json.loads(result.attrs["categories"]) == {"soil": ["clay", "peat", "Sand"]}
        with pytest.raises((ValueError, TypeError), match=r"'soil'.*categorical="):
            cl.forecast(data, targets=TARGETS)


def test_a_mistake_about_categories_is_named(forecast_of, monkeypatch):
    with pytest.raises(ValueError, match="no data set has the input 'soil'"):
        forecast_of(CLEAN, categorical="soil")
    with pytest.raises(ValueError, match="task 0 lacks the categorical column 'soil'"):
        forecast_of(FIRST.assign(soil="clay").to_csv(), categorical="soil")
    monkeypatch.setattr(table, "MAX_COLUMNS", 50)
    with pytest.raises(ValueError, match="the 80 categories of 'rain'"):
        forecast_of(CLEAN, categorical="rain")


NAMED = FIRST.rename("field {}".format)


def total(rows, caption, kind="rye", how="sum"):
    return rows.iloc[:, :4].agg([how]).assign(kind=kind).set_axis([caption])


@pytest.mark.parametrize(
    ("parts", "left_out"),
    [
        ([NAMED, total(NAMED, "Total")], "row 42 ('Total')"),
        ([NAMED, total(NAMED, "Grand total:", None)], "row 42 ('Grand total:')"),
        ([NAMED, total(NAMED[:9], "TOTAL")], "row 42 ('TOTAL')"),
        ([NAMED, total(NAMED, "Yhteensä")], "row 42 seemed"),
        ([NAMED, total(NAMED, "", "Total")], "row 42 ('Total')"),
        ([NAMED, total(NAMED, "").assign(rain="Total")], "row 42 ('Total')"),
        ([total(NAMED, "Total"), NAMED], "row 2 ('Total')"),
        ([total(NAMED, "Average", how="mean"), NAMED], "row 2 ('Average')"),
        (
            [NAMED[:9], total(NAMED[:9], "Subtotal"), NAMED[9:], total(NAMED[9:], "Subtotal")],
            "rows 11 ('Subtotal'), 43 ('Subtotal')",
        ),
    ],
    ids=range(9),
)
def test_a_total_is_left_out_and_named(forecast_of, parts, left_out):
    result = forecast_of(pd.concat(parts).to_csv())
    xr.testing.assert_allclose(result, EXPECTED, atol=1e-9)
    assert f"In task 1, {left_out}" in result.attrs["cautions"]


def test_a_total_in_a_data_frame_is_left_out_too():
    data = [SECOND, pd.concat([NAMED, total(NAMED[:9], "Total")])]
    xr.testing.assert_allclose(cl.forecast(data, cl.Vanilla(), targets=TARGETS), EXPECTED)


@pytest.mark.parametrize("label", ["total", "average", "Total Recall", "ordinary"])
def test_sparse_rows_that_add_up_by_chance_are_kept(tmp_path, label):
    def save(data, path):
        words = pd.DataFrame(np.tile(np.eye(20, dtype=int).repeat(2, axis=1), (2, 1)))
        words.assign(kind=(["a"] * 19 + [label]) * 2).to_csv(path, index=False)

    assert of_both(tmp_path, save, targets="kind").attrs["n_rows"] == [40, 40]


def test_a_row_that_is_only_called_total_is_kept(forecast_of):
    result = forecast_of(NAMED.rename({"field 7": "Total"}).to_csv())
    xr.testing.assert_allclose(result, EXPECTED, atol=1e-9)
    assert "row 9 ('Total') did not add up" in result.attrs["cautions"]
    eclipses = forecast_of(FIRST.assign(kind=["partial", "total"] * 20).to_csv())
    assert eclipses.attrs["n_rows"] == [40, 40]
    assert "add up" not in eclipses.attrs["cautions"]


@pytest.mark.parametrize(
    ("first", "second", "classes"),
    [
        (["1.1", "1.10"], ["1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["1.1", "2"], ["1.10", "2.0"], ["1.1", "1.10", "2"]),
        (["01", "1"], ["1", "001"], ["001", "01", "1"]),
        (["01", "02"], ["1", "2.000e+00"], ["01", "02"]),
        (["2E1", "20"], ["20", "20"], ["20", "2E1"]),
        (
            ["9007199254740993", "1"],
            ["9007199254740992"] * 2,
            ["1", "9007199254740992", "9007199254740993"],
        ),
        (["TRUE", "false"], ["1", "0"], ["False", "True"]),
    ],
)
@pytest.mark.parametrize("sep", [",", ";"])
def test_labels_are_text(tmp_path, first, second, classes, sep):
    def save(data, path):
        labels = first if data is SECOND else second
        data.assign(kind=labels * 20).to_csv(path, sep=sep, decimal="." if sep == "," else ",")

    result = of_both(tmp_path, save, targets="kind", targets_are="classes")
    assert sorted(json.loads(result.attrs["classes"])["kind"]) == classes
    assert result.attrs["outputs"] == f"{len(classes)} classes"


def test_labels_that_were_read_as_numbers_get_a_caution(tmp_path):
    def save(data, path):
        data.assign(kind=["1.1", "1.10"] * 20).to_csv(path)

    assert "makes 1.1 and 1.10 the same" in of_both(tmp_path, save).attrs["cautions"]


def test_quoted_cells_may_hold_separators_and_line_breaks(forecast_of):
    notes = FIRST.assign(note=['wet; "very", wet\n\n1,2', "1;2;3;4;5;6;7"] * 20)
    content = notes.rename(columns={"wind speed": "wind\nspeed"}).to_csv(index=False)
    xr.testing.assert_allclose(forecast_of(content, ignore="note"), EXPECTED, atol=1e-9)


def test_a_file_of_too_many_cells_is_refused(forecast_of, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 100)
    with pytest.raises(ValueError, match="limit of 100 cells"):
        forecast_of(CLEAN)


def test_npz_files_give_what_their_arrays_give(tmp_path):
    pairs = [(f.iloc[:, :3].to_numpy(), f.kind.to_numpy(str)) for f in (FIRST, SECOND)]
    np.savez(tmp_path / "a.npz", X=pairs[0][0], y=pairs[0][1], notes=[1])
    np.savez_compressed(tmp_path / "b.npz", features=pairs[1][0], labels=pairs[1][1])
    result = cl.forecast([tmp_path / "a.npz", tmp_path / "b.npz"])
    assert result["first"].values.tolist() == ["a.npz", "b.npz"]
    np.testing.assert_array_equal(result.retention, cl.forecast(pairs).retention)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.ones((40, 2)), "Y": np.array([{}] * 40)}, "Object arrays cannot be loaded"),
        ({"data": np.ones((40, 2))}, r"named x or features or inputs, and has \['data'\]"),
        ({"X": np.ones((1, 5000)), "Y": [1]}, "5,000 input columns, above the limit"),
        ({"X": np.full((40, 2), "a"), "Y": [1] * 40}, "real numbers"),
        (None, "not a zip file"),
    ],
    ids=range(5),
)
def test_a_bad_npz_file_is_refused(tmp_path, arrays, message):
    path = tmp_path / "a.npz"
    np.savez(path, **arrays) if arrays else path.write_text("text")
    with pytest.raises(ValueError, match=message):
        cl.forecast([path, path])
