"""Maps that name their wells by row and column, rewritten with a row for each well."""

from stavos.errors import InputError
from stavos.experiments.doses import cell_text
from stavos.experiments.plate import ROWS, well_name

Row = list[str | float]


def with_wells(rows: list[Row]) -> list[Row]:
    """Any other table comes back as it is."""
    if any(cell_text(cell).lower() == "well" for row in rows for cell in row):
        return rows
    texts = [[cell_text(cell).lower() for cell in row] for row in rows]
    for start, header in enumerate(texts):
        column = next((header.index(name) for name in ("column", "col") if name in header), None)
        if "row" in header and column is not None:
            wells = (_well(row, header.index("row"), column) for row in texts[start + 1 :])
            named: list[Row] = [
                [well, *row] for well, row in zip(wells, rows[start + 1 :], strict=True)
            ]
            return [*rows[:start], ["well", *rows[start]], *named]
    return _from_grids(rows, texts) or rows


def _well(cells: list[str], row: int, column: int) -> str:
    letter, number = ("".join(cells[at : at + 1]) for at in (row, column))
    counted = letter.isdecimal() and 1 <= int(letter) <= len(ROWS)
    return (ROWS[int(letter) - 1] if counted else letter) + number


def _from_grids(rows: list[Row], texts: list[list[str]]) -> list[Row]:
    """Each block is one column of the map, named in its corner or on the line above."""
    blocks, title, numbers = dict[str, dict[str, str | float]](), "", list[str]()
    for line, (row, text) in enumerate(zip(rows, texts, strict=True), 1):
        if not any(text):
            continue
        if numbers and well_name(f"{text[0]}1"):
            for number, cell in zip(numbers, row[1:], strict=False):
                if number and cell_text(cell):
                    blocks[title][well_name(text[0] + number) or text[0] + number] = cell
        elif any(text[1:]) and all(one.isdecimal() for one in text[1:] if one):
            title, numbers = cell_text(row[0]) or title, text[1:]
            if not title or title in blocks:
                raise InputError(
                    f"row {line}: give this grid its own name, such as dose, in its corner"
                )
            blocks[title] = {}
        else:
            title, numbers = next(filter(None, map(cell_text, row))), []
    wells = sorted({well for block in blocks.values() for well in block})
    table: list[Row] = [[well, *(one.get(well, "") for one in blocks.values())] for well in wells]
    return [["well", *blocks], *table] if wells else []
