"""Plate maps as people save them: CSV, TSV or xlsx."""

import csv
import re
import zipfile
from functools import lru_cache
from io import BytesIO, StringIO
from itertools import chain, islice

from stavos.errors import InputError
from stavos.experiments.doses import cell_text, read_doses
from stavos.experiments.map_layouts import Row, with_wells
from stavos.experiments.plate import PlateMap, Treatment, well_name
from stavos.settings import MAX_SMALL_FILE_BYTES, File

MAX_ROWS, MAX_COLUMNS = 100_000, 200

_TITLE_ROWS = 500

_HEADINGS = {
    "well": ("well", "wells", "well id", "well name", "wellid"),
    "compound": ("compound", "compound name", "drug", "treatment"),
    "dose": ("dose", "concentration", "conc"),
    "role": ("role",),
    "plate": ("plate", "plate id", "plate name", "plate no", "plate number", "barcode"),
    "file": ("file", "file name", "filename", "video", "recording", "path"),
    "loop": ("loop",),
    "unit": ("unit", "units", "dose unit", "conc unit", "concentration unit"),
}
#: Any other heading with one of these words is the dose, unless it has one of the second set.
_DOSE_WORDS, _OTHER_DOSES = (
    {"dose", "dosage", "conc", "concentration"},
    {"stock", "dmso", "solvent", "vehicle", "time", "volume", "date"},
)
#: With no role and no dose, these compounds are the vehicle.
_VEHICLES = ("dmso", "vehicle", "control", "untreated", "water", "e3", "erm", "medium")
_ROLES = {
    "vehicle": (
        "vehicle",
        "vehicle control",
        "control",
        "ctrl",
        "dmso",
        "negative",
        "negative control",
    ),
    "positive": ("positive", "positive control"),
    "sample": ("sample", ""),
}


def read_plate_map(file: File) -> PlateMap:
    try:
        if file.content[:2] == b"PK":
            tables = [(with_wells(rows), "") for rows in _sheets(file.content)]
        else:
            tables = _readings(file.content)
        for rows, separator in tables:
            if (start := _header_row(rows)) is not None:
                return _parse(rows, start, "." if separator == "," else None)
        raise InputError(
            "needs a column headed `well`, and a row for each well, "
            "such as A01; or one headed `file`"
        )
    except InputError as error:
        raise InputError(f"plate map {file.name}: {error}") from error


def _header_row(rows: list[Row]) -> int | None:
    """The last that could be one above the first well or file, since a title may say `well` too."""
    header = None
    for index, row in enumerate(rows):
        if {"well", "file"} & set(map(_meaning, row)):
            header = index
        elif header is not None:
            cells = list(zip(map(_meaning, rows[header]), map(cell_text, row), strict=False))
            by_file = len(cells) > 1 and any(meaning == "file" and cell for meaning, cell in cells)
            if by_file or any(well_name(str(cell)) for cell in row):
                return header
    return None


def _readings(content: bytes) -> list[tuple[list[Row], str]]:
    """The text split at each separator, the reading with the widest header first."""

    def split(separator: str) -> tuple[list[Row], str]:
        text = StringIO(content.decode("utf-8-sig"), newline=None)
        rows = islice(csv.reader(text, delimiter=separator, skipinitialspace=True), MAX_ROWS + 1)
        return with_wells(_bounded([list(row) for row in rows])), separator

    def header_width(table: tuple[list[Row], str]) -> int:
        start = _header_row(table[0][:_TITLE_ROWS])
        return 0 if start is None else len(table[0][start])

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


def _heading(cell: str | float) -> tuple[str, str]:
    """`Dose (µM)` is `dose` in `µM`."""
    text = cell_text(cell).translate(str.maketrans("（）［］", "()[]"))
    found = re.fullmatch(
        r"(.*?)\s*(?:[(\[](.*)[)\]]|(?:,? in|,|/)?[ _/]([pnuµμm]M))?", text, re.IGNORECASE
    )
    assert found
    return re.sub(r"[_\-. ]+", " ", found[1].lower()).strip(), found[2] or found[3] or ""


@lru_cache(4096)
def _meaning(cell: str | float) -> str | None:
    name = _heading(cell)[0]
    dosed = _DOSE_WORDS & set(name.split()) and not _OTHER_DOSES & set(name.split())
    return next(
        (ours for ours, names in _HEADINGS.items() if name in names), "dose" if dosed else None
    )


def _is_molar(cell: str | float) -> bool:
    """Such as `verapamil (µM)`. Lengths are in µm and mm, with a small m."""
    name, unit = _heading(cell)
    return bool(re.fullmatch("[pnuµμm]M", unit or cell_text(cell))) and not _OTHER_DOSES & set(
        name.split()
    )


def _subject(number: int, ours: dict[str, str | float]) -> tuple[str, str, str, int | None]:
    """The well, plate, file and loop that a row is for."""
    named, plate, file, loop = (
        cell_text(ours.get(one, "")) for one in ("well", "plate", "file", "loop")
    )
    if not (well := well_name(named)) and (named or not file):
        raise InputError(f"row {number}: {named[:40]!r} is no well from A1 to P24")
    return well or "", plate, file, int(loop) if loop.isdecimal() and len(loop) < 9 else None


def _with_unit(cells: dict[str, str | float]) -> str | float:
    dose, unit = cells.get("dose", ""), cell_text(cells.get("unit", ""))
    if not (unit and cell_text(dose)[-1:].isdigit()):
        return dose
    return f"{dose:.12e} {unit}" if isinstance(dose, float) else f"{dose} {unit}"


def _parse(rows: list[Row], start: int, usual_mark: str | None) -> PlateMap:
    """`usual_mark` is the decimal mark to assume where no dose shows one."""
    header, columns = rows[start], dict[str, int]()
    # A column with our own name for it wins over one with another name.
    names = [_heading(cell)[0] for cell in header]
    listed = set(chain(*_HEADINGS.values()))
    for index in sorted(
        range(len(header)), key=lambda i: (names[i] not in _HEADINGS, names[i] not in listed)
    ):
        meaning = _meaning(header[index])
        if meaning in columns and _heading(header[index])[0] == meaning:
            raise InputError(f"row {start + 1} has two columns headed {meaning}")
        if meaning == "dose" and meaning in columns and names[columns[meaning]] not in listed:
            raise InputError(
                f"row {start + 1} has two columns that may be the dose; head one `dose`"
            )
        if meaning:
            columns.setdefault(meaning, index)
    molar = [i for i, cell in enumerate(header) if _is_molar(cell) and i not in columns.values()]
    if "dose" not in columns and molar:
        if len(molar) > 1:
            raise InputError(
                f"row {start + 1} has two columns that may be the dose; head one `dose`"
            )
        columns["dose"] = molar[0]
    # Columns that are read by any but the usual names are copied too.
    taken = {
        index
        for meaning, index in columns.items()
        if meaning in ("well", "compound", "dose", "role") and names[index] in listed
    }
    extras = [index for index, cell in enumerate(header) if cell_text(cell) and index not in taken]

    cells: dict[tuple[str, str, str, int | None], tuple[int, dict[str, str | float], Row]] = {}
    for number, row in enumerate(rows[start + 1 :], start + 2):
        if any(map(cell_text, row[len(header) :])):
            raise InputError(
                f"row {number} has more cells than the header; quote cells that hold a separator"
            )
        row = [*row, *[""] * (len(header) - len(row))]
        ours = {name: row[index] for name, index in columns.items()}
        if (
            not any(map(cell_text, ours.values()))
            or row == header
            or _meaning(ours.get("well", "")) == "well"
        ):
            continue
        if (key := _subject(number, ours)) in cells:
            named = f"well {key[0]}" if key[0] else key[2][:80]
            raise InputError(f"row {number}: {named} is already in row {cells[key][0]}")
        cells[key] = number, ours, row

    heading = header[columns["dose"]] if "dose" in columns else ""
    stated = _heading(heading)[1] or cell_text(heading) * _is_molar(heading)
    doses, unit = read_doses(
        {number: _with_unit(ours) for number, ours, _ in cells.values()}, stated, usual_mark
    )
    treatments, spellings = [], dict[str, str]()
    for (well, plate, file, loop), (number, ours, row) in cells.items():
        role = cell_text(ours.get("role", "")).lower().replace("_", " ")
        known = next((name for name, spelled in _ROLES.items() if role in spelled), None)
        if known is None:
            raise InputError(
                f"row {number}: the role {role[:40]!r} is not vehicle, positive or sample"
            )
        compound = cell_text(ours.get("compound", ""))
        compound = spellings.setdefault(compound.casefold(), compound)
        if not role and not doses[number] and compound.lower() in _VEHICLES:
            known = "vehicle"
        treatments.append(
            Treatment(
                well,
                compound,
                doses[number],
                known,
                tuple(cell_text(row[i]) for i in extras),
                plate,
                file,
                loop,
            )
        )
    return PlateMap(tuple(treatments), tuple(cell_text(header[index]) for index in extras), unit)
