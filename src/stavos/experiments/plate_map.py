"""Plate maps as people save them: CSV, TSV or xlsx."""

import csv
import re
import zipfile
from io import BytesIO, StringIO
from itertools import islice

from stavos.errors import InputError
from stavos.experiments.plate import PlateMap, Treatment, well_name
from stavos.settings import MAX_SMALL_FILE_BYTES, File

MAX_ROWS, MAX_COLUMNS = 10_000, 200
Row = list[str | float]

_HEADINGS = {
    "well": ("well", "wells", "well id", "well name", "wellid"),
    "compound": ("compound", "compound name", "drug", "treatment"),
    "dose": ("dose", "concentration", "conc"),
    "role": ("role",),
}
_ROLES = {
    "vehicle": ("vehicle", "vehicle control", "negative", "negative control"),
    "positive": ("positive", "positive control"),
    "sample": ("sample", ""),
}
_MOLAR = {"pm": 1e-12, "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "m": 1.0}
_NO_VALUE = ("", "-", "na", "n/a", "nan", "none", "null")
_DOSE = re.compile(r"\+?(\d[\d.,' ]*?|[.,]\d+)(e[-+]?\d+)?\s*([a-zµμ%][a-zµμ/ ]*)?", re.IGNORECASE)


def read_plate_map(file: File) -> PlateMap:
    try:
        if file.content[:2] == b"PK":
            tables = [(rows, "") for rows in _sheets(file.content)]
        else:
            tables = _readings(file.content)
        for rows, separator in tables:
            with_wells = [
                index for index, row in enumerate(rows) if any(well_name(str(cell)) for cell in row)
            ]
            # The last such row above the first well, since a title may say `well` too.
            headers = [index for index, row in enumerate(rows) if "well" in map(_meaning, row)]
            for first in with_wells:
                if above := [index for index in headers if index < first]:
                    return _parse(rows, above[-1], "." if separator == "," else None)
        raise InputError("needs a column headed `well`, and a row for each well, such as A01")
    except InputError as error:
        raise InputError(f"plate map {file.name}: {error}") from error


def _readings(content: bytes) -> list[tuple[list[Row], str]]:
    """The text split at each separator, the reading with the widest header first."""

    def split(separator: str) -> tuple[list[Row], str]:
        text = StringIO(content.decode("utf-8-sig"), newline=None)
        rows = islice(csv.reader(text, delimiter=separator, skipinitialspace=True), MAX_ROWS + 1)
        return _bounded([list(row) for row in rows]), separator

    def header_width(table: tuple[list[Row], str]) -> int:
        return max((len(row) for row in table[0] if "well" in map(_meaning, row)), default=0)

    try:
        return sorted(map(split, ",;\t|"), key=header_width, reverse=True)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError("is not UTF-8 text; save it as CSV UTF-8 or as xlsx") from error


def _sheets(content: bytes) -> list[list[Row]]:
    import openpyxl

    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            if sum(one.file_size for one in archive.infolist()) > MAX_SMALL_FILE_BYTES:
                raise InputError(f"unpacks past the limit of {MAX_SMALL_FILE_BYTES:,} bytes")
        tables = []
        for sheet in openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True):
            sheet.reset_dimensions()
            rows = islice(sheet.iter_rows(values_only=True), MAX_ROWS + 1)
            tables.append(_bounded([[_sheet_cell(cell) for cell in row] for row in rows]))
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on the errors of its parsers
        raise InputError("cannot be read as xlsx") from error
    return tables


def _sheet_cell(value: object) -> str | float:
    return value if type(value) is float else "" if value is None else str(value)


def _bounded(rows: list[Row]) -> list[Row]:
    if (any(rows[MAX_ROWS:]) and any(rows[-1])) or any(any(row[MAX_COLUMNS:]) for row in rows):
        raise InputError(f"is past the limit of {MAX_ROWS} rows or {MAX_COLUMNS} columns")
    return [row[:MAX_COLUMNS] for row in rows]


def _text(cell: str | float) -> str:
    return f"{cell:.12g}" if isinstance(cell, float) else " ".join(cell.split())


def _heading(cell: str | float) -> tuple[str, str]:
    """`Dose (µM)` is `dose` in `µM`."""
    found = re.fullmatch(r"(.*?)\s*(?:[(\[](.*)[)\]]|[ _]([pnuµμm]M))?", _text(cell), re.IGNORECASE)
    assert found
    return re.sub(r"[_\-. ]+", " ", found[1].lower()).strip(), found[2] or found[3] or ""


def _meaning(cell: str | float) -> str | None:
    return next((ours for ours, names in _HEADINGS.items() if _heading(cell)[0] in names), None)


def _parse(rows: list[Row], start: int, usual_mark: str | None) -> PlateMap:
    """`usual_mark` is the decimal mark to assume where no dose shows one."""
    header, columns = rows[start], dict[str, int]()
    # A column with our own name for it wins over one with another name.
    for index in sorted(range(len(header)), key=lambda i: _heading(header[i])[0] not in _HEADINGS):
        meaning = _meaning(header[index])
        if meaning in columns and _heading(header[index])[0] == meaning:
            raise InputError(f"row {start + 1} has two columns headed {meaning}")
        if meaning:
            columns.setdefault(meaning, index)
    extras = [
        index for index, cell in enumerate(header) if _text(cell) and index not in columns.values()
    ]

    cells: dict[str, tuple[int, dict[str, str | float], Row]] = {}
    for number, row in enumerate(rows[start + 1 :], start + 2):
        if any(map(_text, row[len(header) :])):
            raise InputError(
                f"row {number} has more cells than the header; quote cells that hold a separator"
            )
        row = [*row, *[""] * (len(header) - len(row))]
        ours = {name: row[index] for name, index in columns.items()}
        if not any(map(_text, ours.values())) or _meaning(ours["well"]) == "well":
            continue
        well = well_name(_text(ours["well"]))
        if well is None:
            raise InputError(
                f"row {number}: {_text(ours['well'])[:40]!r} is no well from A1 to P24"
            )
        if well in cells:
            raise InputError(f"row {number}: well {well} is already in row {cells[well][0]}")
        cells[well] = number, ours, row

    stated = _heading(header[columns["dose"]])[1] if "dose" in columns else ""
    doses, unit = _doses(
        {number: ours.get("dose", "") for number, ours, _ in cells.values()}, stated, usual_mark
    )
    treatments, spellings = [], dict[str, str]()
    for well, (number, ours, row) in cells.items():
        role = _text(ours.get("role", "")).lower().replace("_", " ")
        known = next((name for name, spelled in _ROLES.items() if role in spelled), None)
        if known is None:
            raise InputError(
                f"row {number}: the role {role[:40]!r} is not vehicle, positive or sample"
            )
        compound = _text(ours.get("compound", ""))
        compound = spellings.setdefault(compound.casefold(), compound)
        treatments.append(
            Treatment(well, compound, doses[number], known, tuple(_text(row[i]) for i in extras))
        )
    return PlateMap(tuple(treatments), tuple(_text(header[index]) for index in extras), unit)


def _doses(
    cells: dict[int, str | float], unit: str, usual_mark: str | None
) -> tuple[dict[int, float | None], str]:
    """By row, all in one unit: the header's, or else the first that a cell states."""
    doses: dict[int, float | None] = {}
    written = {}
    for number, cell in cells.items():
        if isinstance(cell, float) and cell >= 0:
            doses[number] = cell
        elif _text(cell).lower() in _NO_VALUE:
            doses[number] = None
        elif found := _DOSE.fullmatch(_text(cell)):
            written[number] = found
        else:
            raise InputError(
                f"row {number}: the dose {_text(cell)[:40]!r} is not a number of 0 or more"
            )
    # The doses that can be read one way only say which mark is the decimal one.
    marks = {
        mark
        for found in written.values()
        if (mark := _decimal_mark(found[1] + "0" * bool(found[2])))
    }
    marks = marks or {usual_mark or ""} - {""}
    for number, found in written.items():
        digits = re.sub("[' ](?=\\d{3}(\\D|$))", "", found[1].strip())
        mark = _decimal_mark(digits) or (next(iter(marks)) if len(marks) == 1 else None)
        if mark is None and re.search("[.,]", digits):
            raise InputError(
                f"row {number}: the dose {digits!r} may mean thousands or decimals; retype it"
            )
        grouping = "." if mark == "," else ","
        own = (found[3] or "").strip()
        unit = unit or own
        sizes = [_MOLAR.get(re.sub("[µμ]", "u", one.lower())) for one in (own or unit, unit)]
        try:
            value = float(digits.replace(grouping, "").replace(",", ".") + (found[2] or ""))
        except ValueError:
            value = float("inf")
        if value == float("inf"):
            raise InputError(f"row {number}: the dose {found[0][:40]!r} is not a number")
        if sizes[0] and sizes[1]:
            value = float(f"{value * sizes[0] / sizes[1]:.12g}")
        elif own and own.lower() != unit.lower() and value:
            raise InputError(f"row {number}: the dose is in {own}, and the others are in {unit}")
        doses[number] = value
    return doses, unit


def _decimal_mark(digits: str) -> str | None:
    """None for a whole number, and for one like 1,000 that can be read both ways."""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits) or not (found := re.findall("[.,]", digits)):
        return None
    if re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})+", digits):
        return "." if found[0] == "," else ","
    return str(found[-1])
