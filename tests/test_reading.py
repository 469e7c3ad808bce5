"""Files as people save them: each gives the right values, or an error that names the cause."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import dgr

ROWS = [f"T{k % 3},{40 + k},{500 + 7 * k}" for k in range(20)]
CLEAN = "\n".join(["town,area,rent", *ROWS]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return dgr.read_table(tmp_path / name, **options)

    return read


SAME_TABLE = {
    "a comment as wide as the table": "# town, m2, pounds\n" + CLEAN,
    "a title with a comma": "Rents, by town\n" + CLEAN,
    "a padded title": "Rents,,\n,,\n" + CLEAN,
    "a separator after each row": "town,area,rent\n" + "".join(f"{row},\n" for row in ROWS),
    "a separator after each line": CLEAN.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\nT1", "\n\n,,\n , ,\nT1") + ",,\n\n",
    "two files joined": CLEAN.replace(ROWS[9], f"town,area,rent\n{ROWS[9]}"),
    "spaces": CLEAN.replace(",", ", "),
    "old line ends": CLEAN.replace("\n", "\r"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "pounds in cp1252": CLEAN.replace(",5", ",£5").replace(",6", ",£6").encode("cp1252"),
}


@pytest.mark.parametrize("change", SAME_TABLE)
def test_the_clean_result(read, change):
    expected = pd.read_csv(io.StringIO(CLEAN))
    pd.testing.assert_frame_equal(read(SAME_TABLE[change]), expected, check_dtype=False)


def test_row_names_from_r(read):
    table = read("town,area,rent\n" + "".join(f'"{k + 1}",{row}\n' for k, row in enumerate(ROWS)))
    assert list(table) == ["column 1", "town", "area", "rent"] and table["rent"][0] == 500


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no header"),
        ("a,b\n", {}, "no rows"),
        ("a,b\nx\0y,1\n", {}, "encoding="),
        (("город,цена\n" + "Москва,1\nКазань,2\n" * 5).encode("cp1251"), {}, "encoding="),
        ("a,b\n1,2\n3,4\n5,6,7\n", {}, "Row 4 has 3 cells"),
        ("3.5,2\n1,4\n", {}, "holds numbers"),
        ("6.4,2.7,5.3,a,b,c,d\n" + "1,2,3,4,5,6,7\n" * 3, {}, "holds numbers"),
        ("\n".join(ROWS), {}, "holds numbers"),
        ("a,a\n1,2\n", {}, "'a' more than once"),
        ("a;b\n1.234;x\n", {}, "Column 'a', row 2: '1.234' could hold decimals or thousands"),
        ('a,b\n1,x\n2,"as new\n3,y\n4,z\n', {}, "row 3, a stray quote"),
        ('a,b\n1,x\n2,"as new\n3,y\n4,5"\n5,z\n', {}, "row 3, a stray quote"),
        ('a,b\nx,1\n"big,2\ny,3\nz,4\n', {}, "stray quote"),
        (CLEAN + "Gesamt,990,11330\n", {}, "Row 22 is a total"),
        (CLEAN + "平均,49.5,566.5\n", {}, "Row 22 is a total or an average"),
        (CLEAN + "Total,47.1,11900\n", {}, "Row 22 is a total"),
        (CLEAN + ",,11330\n", {}, "Row 22 is a total"),
        (CLEAN + "Grand Total,47,551\nSource: the office,,\n", {}, "Row 22 is a total"),
        (CLEAN.replace("T0", "Gesamtergebnis", 1), {}, "Row 2 is a total"),
        ("year,rent\n2021,5\n2022,7\n2023,8\nGrand Total,6\n", {}, "Row 5 is a total"),
        (CLEAN.replace(",45,", ",4S,"), {}, "'area', row 7: '4S' is not a number"),
        ("day,y\n23-01-14,1\n23-01-15,2\n", {}, "yearfirst=True"),
        ("day,y\n02/13/2024,1\n", {"dayfirst": True}, "not in the order d/m/y"),
        (CLEAN, {"decimal": "comma"}, "decimal must be"),
        (CLEAN, {"dayfirst": "yes"}, "True or False"),
        (CLEAN, {"text": ["twon"]}, "Unknown column in text= 'twon'"),
        (CLEAN, {"encoding": "latin-99"}, "unknown encoding"),
    ],
)
def test_a_refusal_names_its_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize("name", ["pivot.csv", "pivot.xlsx"])
def test_a_pivot_tables_totals_are_refused(tmp_path, name):
    """Its means are over groups of unequal sizes, so the other rows do not add up to them."""

    def saved(table):
        path = tmp_path / name
        (table.to_csv if path.suffix == ".csv" else table.to_excel)(path, index=False)
        return path

    flats = pd.read_csv(io.StringIO(CLEAN)).assign(kind=["flat"] * 15 + ["house"] * 5)
    for label in ("Grand Total", "All"):
        pivot = flats.pivot_table(index=["town", "kind"], margins=True, margins_name=label)
        with pytest.raises(ValueError, match="Row 8 is a total"):
            dgr.read_table(saved(pivot.reset_index()))

    body = pivot.reset_index()[:-1]
    subtotals = flats.groupby("town").mean(numeric_only=True).rename("{} Total".format)
    both = pd.concat([body, subtotals.reset_index()]).sort_values("town", kind="stable")
    with pytest.raises(ValueError, match="Row 4 is the first of 3 subtotals"):
        dgr.read_table(saved(both))
    assert len(dgr.read_table(saved(body))) == 6


def test_a_total_is_found_to_the_right_of_a_wide_spectrum(read):
    spectra = pd.DataFrame(np.random.default_rng(0).random((5, 80))).add_prefix("band ")
    table = spectra.assign(sample=[*"abcd", "Grand Total"])
    with pytest.raises(ValueError, match="Row 6 is a total"):
        read(table.to_csv(index=False))


def test_utf_8_is_never_taken_for_another_encoding(read):
    rows = [
        "77.89,31397,−2.4,oil,true,2024-01-26",
        "103.19,57276,−1.2,heat pump,false,2024-12-13",
    ]
    table = read("\n".join(["area,income,slope,heating,lift,listed", *rows * 6]))
    assert table["slope"][:2].tolist() == [-2.4, -1.2]


def test_what_only_looks_like_a_fault(read):
    assert len(read("item,price\nPaste,2\nPaste Total,3\nRinse,4\nRinse Total,6\n")) == 4
    assert len(read(CLEAN + "Total,44,530\n")) == 21  # a brand of fuel
    assert read('a,b\n1,"two\nlines"\n2,x\n')["b"][0] == "two\nlines"
    assert len(read("area,floor\n30,1\nNA,NA\n80,2\n")) == 3
    assert list(read("site,400.5,401,403.5,407,410\nx,1,2,3,4,5\n"))[1] == "400.5"
    assert read("depth\n1,5\n2,25\n")["depth"].tolist() == [1.5, 2.25]
    assert read("code,y\n01234,1\n99501,2\n")["code"].tolist() == ["01234", "99501"]
    for name in ("Toë Läbä-Raçrévô", "Gamu 👨‍🔬 ✅", "20 °C"):
        assert read("name,n\nx,1\n" + f"{name},1\n" * 9, text="name")["name"][1] == name


def test_options_are_honoured(read):
    sensors = "sensor;benzene;note\n-200;-200,0;-200\n900;1,5;ok\n"
    assert read(sensors, missing=[-200]).isna().sum().tolist() == [1, 1, 1]
    assert read("a,b\nask,1\n" + "5,1\n" * 30, missing="ask")["a"].isna().sum() == 1
    assert read("a,b\n1.10,1\n", text=["A"])["a"][0] == "1.10"
    assert read("a;b\n1.234;1\n", decimal=",")["a"][0] == 1234
    assert read("day,y\n23-01-14,1\n", yearfirst=True)["day"][0] == pd.Timestamp("2023-01-14")
    assert read("区,租金\n浦东,1\n".encode("gbk"), encoding="gbk")["区"][0] == "浦东"

    parquet = pd.DataFrame({"a": [-999, 1], "b": [7, 8]}).to_parquet()
    table = read(parquet, "t.parquet", missing=[-999], text=["b"])
    assert np.isnan(table["a"][0]) and table["b"].tolist() == ["7", "8"]
    with pytest.raises(ValueError, match="decimal= does not apply"):
        read(parquet, "t.parquet", decimal=",")


def test_a_workbook_keeps_its_numbers_and_fills_merged_cells(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["dose", "depth", "day"])
    day = pd.Timestamp("2024-02-01")
    for row in [[10, 1.101, day], [None, "2,5", "13/02/2024"], [20, 3, day]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(file)
    for options in ({}, {"decimal": ","}):
        table = read(file.getvalue(), "t.xlsx", **options)
        assert table["dose"].tolist() == [10, 10, 20] and table["depth"].tolist() == [1.101, 2.5, 3]
        assert table["day"].dt.day.tolist() == [1, 13, 1]
