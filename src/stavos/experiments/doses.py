"""Doses as people type them, in one unit."""

import re

from stavos.errors import InputError

_MOLAR = {"pm": 1e-12, "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "m": 1.0}
_NO_VALUE = ("", "-", "na", "n/a", "nan", "none", "null")
_DOSE = re.compile(r"\+?(\d[\d.,' ]*?|[.,]\d+)(e[-+]?\d+)?\s*([a-zµμ%][a-zµμ/ ]*)?", re.IGNORECASE)


def cell_text(cell: str | float) -> str:
    return f"{cell:.12g}" if isinstance(cell, float) else " ".join(cell.split())


def read_doses(
    cells: dict[int, str | float], unit: str, usual_mark: str | None
) -> tuple[dict[int, float | None], str]:
    """By row, all in one unit: the header's, or else the first that a cell states."""
    doses: dict[int, float | None] = {}
    written = {}
    for number, cell in cells.items():
        if isinstance(cell, float) and cell >= 0:
            doses[number] = cell
        elif cell_text(cell).lower() in _NO_VALUE:
            doses[number] = None
        elif found := _DOSE.fullmatch(cell_text(cell)):
            written[number] = found
        else:
            raise InputError(
                f"row {number}: the dose {cell_text(cell)[:40]!r} is not a number of 0 or more"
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
