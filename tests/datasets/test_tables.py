import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from minibfo.datasets import load, prepare

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "length": np.where(np.arange(60) % 20 == 7, np.nan, RNG.uniform(1, 9, 60).round(2)),
        "mass": RNG.integers(500, 5000, 60),
        "site": RNG.choice(["Côte, north", "south"], 60),
        "is_tagged": RNG.random(60) < 0.5,
        "grade": ["None", "mild", "severe"] * 20,
    }
)
CLEAN = FRAME.to_csv(index=False)
SEMICOLONS = FRAME.to_csv(index=False, sep=";", decimal=",")
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": FRAME.to_csv(index=False, sep=";"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n", 5),
    "title": "Length, grade\nMeasured in May,,,,\n\n" + CLEAN,
    "title and semicolons": "sep=;\n" + SEMICOLONS,
    "letter case": CLEAN.replace("grade", "GRADE").replace("mild", "Mild ", 3),
    "spaces": FRAME.to_csv(index=False, sep=";").replace(";", " ; "),
    "trailing delimiter": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
}


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, target="grade", encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return load(tmp_path / "table.csv", target)

    return load_text


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("target", ["grade", "is_tagged"])
def test_every_form_gives_the_data_of_the_dataframe(load_text, form, target):
    actual = prepare(*load_text(FORMS[form], target))
    expected = prepare(FRAME.drop(columns=target), FRAME[target])
    for attribute in ("train", "validation", "test", "classes"):
        np.testing.assert_equal(getattr(actual, attribute), getattr(expected, attribute))


def test_decimal_commas_beside_another_cell(load_text):
    with pytest.warns(UserWarning, match="'length'.*'\\?' in line 9"):
        data = prepare(*load_text(SEMICOLONS.replace("\n;", "\n?;")))
    np.testing.assert_equal(data.train, prepare(*load_text(CLEAN)).train)


@pytest.mark.filterwarnings("ignore:column 'length' holds numbers")
@pytest.mark.parametrize("marker", ["", "NA", "?", "unknown"])
def test_rows_without_a_target_are_skipped_with_a_warning(load_text, marker):
    with pytest.warns(UserWarning, match="missing in 3 row.*line 11"):
        x, y, *_ = load_text("Title\n\n" + CLEAN.replace("\n,", f"\n{marker},"), "length")
    assert y.tolist() == FRAME["length"].dropna().tolist() and len(x) == 57
    assert prepare(x, y).task == "regression"


def test_a_word_among_class_codes_is_a_class(load_text):
    arrays = load_text(CLEAN.replace("None", "0").replace("mild", "1"))
    assert prepare(*arrays).classes.tolist() == ["0", "1", "severe"]


@pytest.mark.parametrize(
    "text, options, cause",
    [
        (CLEAN, {"target": None}, "--target.*'length', 'mass'"),
        (SEMICOLONS, {"target": "class"}, "no column 'class'.*'length', 'mass'"),
        (CLEAN.replace("mass", "grade"), {}, "several columns named 'grade'"),
        (CLEAN, {"encoding": "cp1252"}, "not UTF-8"),
        (CLEAN + "inf,1,a,True,mild\n", {"target": "length"}, "infinite in line 62"),
        ("\n", {}, "is empty"),
        ("length,grade\n", {}, "no row"),
        (CLEAN + "1,2,a,True,mild,3\n", {}, "line 62"),
        ("length,grade\n1,a,2\n", {}, "cannot read"),
        (CLEAN + "Total,9000,,,\n", {}, "'Total', in line 62"),
        (CLEAN + '\n1,"1,200",south,True,mild\n', {}, "'mass' has '1,200' in line 63"),
        (SEMICOLONS + "1;1.200;south;True;mild\n", {}, "'mass' has '1.200' in line 62"),
    ],
    ids=range(12),
)
def test_an_ambiguous_file_is_rejected_with_the_cause(load_text, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        prepare(*load_text(text, **options))


def test_a_csv_of_pixels_gives_the_data_of_its_arrays(load_text, rng):
    x, y = rng.integers(256, size=(100, 784)) * (rng.random((100, 784)) < 0.2), np.arange(100) % 10
    frame = pd.DataFrame(x).add_prefix("pixel").assign(label=y)  # the columns of Kaggle's MNIST
    data = prepare(*load_text(frame.to_csv(index=False), "label"))
    np.testing.assert_equal(data.test, prepare(x.astype(np.uint8), y).test)
    [line] = data.scaling.encoding.summarize()
    assert line.endswith("and 754 more: number")


def test_only_a_csv_file_needs_pandas(tmp_path):
    (tmp_path / "table.csv").write_text(CLEAN, encoding="utf-8")
    script = (
        "import sys; sys.modules['pandas'] = None; from minibfo import datasets; "
        "print(datasets.prepare(range(20), [0, 1] * 10).task); datasets.load(sys.argv[1], 'grade')"
    )
    command = [sys.executable, "-c", script, tmp_path / "table.csv"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert process.stdout == "classification\n"
    assert process.stderr.endswith('directory, pip install ".[tables]"\n')


def test_a_short_row_ends_in_missing_values(load_text):
    actual, expected = (load_text(f"y,a,b\nu,1,2\nv,3{end}\nu,5,6\n", "y")[0] for end in ("", ","))
    pd.testing.assert_frame_equal(actual, expected)
    assert actual["b"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("targets", [range(0, 600, 10), ["u"] * 60, ["u"] * 59 + ["v"]])
def test_an_error_about_the_target_names_its_column(load_text, targets):
    with pytest.raises(ValueError, match="column 'grade'"):
        prepare(*load_text(FRAME.assign(grade=targets).to_csv(index=False)))
