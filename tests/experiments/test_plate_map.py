import csv
from io import BytesIO, StringIO

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stavos.errors import InputError
from stavos.experiments.plate import PlateMap, Treatment
from stavos.experiments.plate_map import read_plate_map
from stavos.settings import File

EXPECTED = PlateMap(
    (
        Treatment("A01", "DMSO", 0, "vehicle", ("wt",)),
        Treatment("B12", "2,4-D; salt", 0.25, "sample", ("=cmd",)),
        Treatment("P24", "<b>", 1500, "positive", ("",)),
    ),
    ("Line",),
    "µM",
)


def read(text):
    return read_plate_map(File("map.csv", text.encode()))


@given(
    st.sampled_from([",", ";", "\t", "xlsx"]),
    st.sampled_from([str, str.upper, str.title]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([[], [["Plate 7, well layout"], []], [["well"], ["", ""]]]),
    st.booleans(),
)
def test_as_people_save_it(separator, case, newline, title, marked):
    dose = "0,25" if separator == ";" else 0.25
    rows = [
        *title,
        [case("well"), case(" compound "), case("dose") + " (µM)", case("role"), "Line", ""],
        ["a1", "DMSO", 0, case("vehicle"), "wt"],
        ["", "", "", ""],
        ["B012 ", "2,4-D; salt", dose, "", "=cmd"],
        [],
        ["P24", "<b>", "1.5 mM".replace(".", "," if separator == ";" else "."), case("positive")],
    ]
    if separator == "xlsx":
        book = openpyxl.Workbook()
        sheet = book.create_sheet() if marked else book.active
        for row in rows:
            sheet.append(row)
        next(cell for row in sheet for cell in row if cell.value == "=cmd").data_type = "s"
        book.save(saved := BytesIO())
        content = saved.getvalue()
    else:
        csv.writer(text := StringIO(), delimiter=separator, lineterminator=newline).writerows(rows)
        content = text.getvalue().encode("utf-8-sig" if marked else "utf-8")
    assert read_plate_map(File("map", content)) == EXPECTED


@pytest.mark.parametrize(
    ("doses", "values"),
    [
        (["1,000", "0,5"], [1, 0.5]),
        (["1,000", "0.5"], [1000, 0.5]),
        (["1.000", "0,5"], [1000, 0.5]),
        (["1.250", "0.5"], [1.25, 0.5]),
        (["1 000", "1e-3", "n/a", "1,234.5"], [1000, 0.001, None, 1234.5]),
        (["1.225E+01", "3"], [12.25, 3]),
        (["1 uM", "100 nM", "0"], [1, 0.1, 0]),
    ],
)
def test_doses(doses, values):
    text = "well;dose\n" + "".join(f"A{row};{dose}\n" for row, dose in enumerate(doses, 1))
    assert [one.dose for one in read(text).treatments] == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("well,dose\nA1,1\n\na01,2", "row 4: well A01 is already in row 2"),
        ("title\nwell,dose\nA1,high", "row 3: the dose 'high'"),
        ("well,dose\nA1,-1", "row 2: the dose '-1'"),
        ("well;dose\nA1;1,000\nA2;10", "row 2: the dose '1,000' may mean"),
        ("well;dose\nA1;1.000\nA2;10", "row 2: the dose '1.000' may mean"),
        ("well,dose\nA1,0,5", "row 2 has more cells"),
        ("well,dose\nA1,1 uM\nA2,3 mg/l", "row 3: the dose is in mg/l"),
        ("well,role\nA1,blank", "row 2: the role 'blank'"),
        ("well,Final conc.,Test conc.\nA1,1,2", "two columns that may be the dose"),
        (",1,2\nA,DMSO,drug", "row 1: give this grid its own name"),
        ("well\nA1\nQ1", "row 3: 'Q1' is no well"),
        ("well,dose,Dose\nA1,1,2", "two columns headed dose"),
        ("name,dose\nA1,1", "needs a column headed `well`"),
    ],
)
def test_faults_are_named_with_their_row(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_one_compound_however_it_is_typed():
    assert {
        one.compound for one in read("well,compound\nA1,Verapamil\nA2,verapamil ").treatments
    } == {"Verapamil"}


def test_a_comma_separated_file_has_decimal_points():
    assert [one.dose for one in read('well,dose\nA1,3.125\nA2,"1,000"').treatments] == [3.125, 1000]


@pytest.mark.parametrize(
    "text",
    [
        "well,compound,concentration,unit\nA1,DMSO,0,µM\nA2,drug,300,nM",
        "Well,Compound,Final conc. (µM),Role\nA1,DMSO,0,control\nA2,drug,0.3,",
        "well,compound,Dose\uff08µM\uff09,Stock conc. (mM)\nA1,DMSO,0,\nA2,drug,0.3,10",
        "Row,Column,compound,dose (µM)\nA,1,DMSO,0\n1,2,drug,0.3",
        "compound,1,2,3\nA,DMSO,drug,\n\ndose (µM),1,2,3\nA,0,0.3,",
        "My plate\ncompound\n;1;2\nA;DMSO;drug\ndose (µM)\n;1;2\nA;0;0,3",
    ],
)
def test_layouts_and_headings(text):
    found = read(text)
    assert [(one.well, one.compound, one.dose, one.role) for one in found.treatments] == [
        ("A01", "DMSO", 0, "vehicle"),
        ("A02", "drug", 0.3, "sample"),
    ]
    assert found.dose_unit == "µM"
