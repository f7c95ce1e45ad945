"""Read a sheet of an Excel or OpenDocument workbook."""

import csv
from argparse import Namespace
from pathlib import Path
from typing import Any

from gpuclust._cli.delimited import read_delimited
from gpuclust._cli.scratch import Scratch
from gpuclust._cli.table import Table, listed
from gpuclust._estimators.preparation import find_column


def read_workbook(path: Path, args: Namespace, scratch: Scratch) -> Table:
    """Open a sheet by way of CSV, since its titles, header and units are found as a text's are."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise ValueError(
            'Reading a workbook needs an extra: pip install "gpuclust[excel]".'
        ) from None
    try:
        with path.open("rb") as stream:
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
        sheet = _choose_sheet(workbook, args.sheet)
    except calamine.CalamineError as error:
        raise ValueError(f"The file is not a workbook that can be read: {error}.") from None
    copy = scratch.new_path()
    with copy.open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        # The empty rows at the top keep the numbers of lines equal to those of the sheet's rows.
        writer.writerows([[]] * sheet.start[0])
        for row in sheet.to_python():
            writer.writerow([_cell_text(cell, args.decimal) for cell in row])
    return read_delimited(copy, args, scratch, "utf-8", ",")


def _choose_sheet(workbook: Any, wanted: str | None) -> Any:
    """Return the sheet of a name or a position from 1, or else the only one that has cells."""
    names = workbook.sheet_names
    if wanted is not None:
        place = find_column(names, wanted)
        if place is None and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            place = int(wanted) - 1
        if place is None:
            raise ValueError(f"--sheet: there is no sheet {wanted!r} among {listed(names)}.")
        names = [names[place]]
    sheets = [workbook.get_sheet_by_name(name) for name in names]
    filled = [sheet for sheet in sheets if sheet.start is not None]
    if not filled:
        raise ValueError("The table is empty.")
    if len(filled) > 1:
        choices = listed([sheet.name for sheet in filled])
        raise ValueError(f"The workbook has several sheets: {choices}. Choose one with --sheet.")
    return filled[0]


def _cell_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float):  # A workbook holds whole numbers as floats too.
        return str(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
