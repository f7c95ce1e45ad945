"""Work out, from its first lines, where a text table starts and what its columns are called.

Where two readings are likely, it stops and names the option that chooses between them.
"""

import csv
import math
import re
from argparse import Namespace
from collections import Counter
from typing import NamedTuple

import numpy as np

from gpuclust._cli.cells import is_missing, is_numeric_column, looks_numeric
from gpuclust._typing import HostArray

_SAMPLE_ROWS = 200


class Layout(NamedTuple):
    """The shape of a text table."""

    skip: int  # lines above the first row of data
    width: int
    names: list[str] | None


class Row(NamedTuple):
    """A row that is not empty."""

    line: int  # from 0
    cells: list[str]


def find_layout(lines: list[str], separator: str, args: Namespace) -> Layout:
    """Pass over titles and empty rows, but never over a row of numbers."""
    rows = _filled_rows(lines, separator, args.skip)
    if not rows:
        raise ValueError("The table is empty.")
    # Titles and headers come first, so the later rows show what the data looks like.
    width = Counter(len(row.cells) for row in rows[len(rows) // 4 :]).most_common(1)[0][0]
    body = _sample(rows[len(rows) // 2 :], width)
    numeric = [is_numeric_column([cells[i] for cells in body]) for i in range(width)]
    names = None
    for place, row in enumerate(rows):
        below = rows[place + 1 :]
        if _is_short_header(row, below, numeric, args.header):
            return _layout_under(["", *row.cells], below, numeric, args)
        fits = len(row.cells) >= width and not any(row.cells[width:])
        if _is_data(row.cells, numeric):
            # Above this row there may be part of a header, such as the names of groups of columns.
            if fits and args.header is not False and _is_numeric_header(row, below, numeric, args):
                return _layout_under(row.cells[:width], below, numeric, args)
            return Layout(row.line, width, names)
        if not fits or _is_title(row.cells):
            continue
        if args.header is False:
            return Layout(row.line, width, None)
        names = row.cells[:width]
        if args.header is None:
            _ask_if_data(row, below, numeric, args.missing)
        names_numbers = all(name for name, n in zip(names[1:], numeric[1:], strict=True) if n)
        if names_numbers or not below or _is_data(below[0].cells, numeric):
            return _layout_under(names, below, numeric, args)
    raise ValueError("The table has no rows of numbers.")


def _filled_rows(lines: list[str], separator: str, skipped: int) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line = skipped
    for cells in reader:
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            rows.append(Row(line, stripped))
        line = skipped + reader.line_num
    return rows


def _sample(rows: list[Row], width: int) -> list[list[str]]:
    return [row.cells for row in rows[:_SAMPLE_ROWS] if len(row.cells) == width]


def _is_title(cells: list[str]) -> bool:
    """Say whether a row has one filled cell, and is not a header of one name over row names."""
    return len(cells) > 1 and sum(map(bool, cells)) == 1 and (len(cells) > 2 or bool(cells[0]))


def _is_data(cells: list[str], numeric: list[bool]) -> bool:
    """Say whether most of a row's cells, in the numeric columns, are numbers or missing."""
    if len(cells) != len(numeric):
        return sum(map(looks_numeric, cells)) > max(1, len(cells) / 2)
    filled = [cell for cell in _numeric_cells(cells, numeric) if not is_missing(cell)]
    n_numbers = sum(map(looks_numeric, filled))
    return n_numbers > 0 and n_numbers >= len(filled) / 2


def _numeric_cells(cells: list[str], numeric: list[bool]) -> list[str]:
    return [cell for cell, is_numeric in zip(cells, numeric, strict=False) if is_numeric]


def _layout_under(
    names: list[str], rows: list[Row], numeric: list[bool], args: Namespace
) -> Layout:
    """Find the first row of data under a header, past any row of units and any comments."""
    for row in rows[1:] if args.units else rows:
        if len(row.cells) != len(names) and row.cells[0].startswith("#"):
            continue
        if args.units is None and not _is_data(row.cells, numeric):
            cells = _numeric_cells(row.cells, numeric)
            # A dash marks a missing value, but also a quantity that has no unit.
            if any(cell == "-" or not is_missing(cell, args.missing) for cell in cells):
                raise ValueError(
                    f"Line {row.line + 1}, under the header, has text where numbers belong, so it "
                    "could be a row of units. Pass --units to skip it, --no-units if it is data, "
                    f"or --skip {row.line} if it is the header."
                )
        return Layout(row.line, len(names), names)
    raise ValueError("The table has no rows.")


def _is_short_header(row: Row, below: list[Row], numeric: list[bool], header: bool | None) -> bool:
    """Say whether a row is a header that leaves out the column of row names, as R's does."""
    width = len(numeric)
    if header is False or len(row.cells) != width - 1 or width < 3 or not all(row.cells):
        return False
    if not below or len(below[0].cells) != width:
        return False
    first = below[0].cells
    if not _is_data(first, numeric) and not any(map(is_missing, first[1:])):
        return False  # It is a title, and the header comes next.
    if header:
        return True
    row_names = [cells[0] for cells in _sample(below, width)]
    if not numeric[0] and len(set(row_names)) == len(row_names):
        return True
    if all(map(str.isdecimal, row_names)) and not any(map(looks_numeric, row.cells)):
        return True
    raise ValueError(
        f"Line {row.line + 1} has {width - 1} cells, and the rows under it have {width}. Pass "
        f"--header if it names all but a first column of row names, or --skip {row.line + 1}."
    )


def _ask_if_data(row: Row, below: list[Row], numeric: list[bool], marks: list[str]) -> None:
    """Stop at a first row with no numbers that could be data all the same."""
    if any(numeric):
        cells = _numeric_cells(row.cells, numeric)
        could_be_data = all(is_missing(cell, marks) for cell in cells) and any(cells)
    else:
        # In a table of categories, only a name that comes again in its column tells.
        pairs = (zip(row.cells, cells, strict=False) for cells in _sample(below, len(numeric)))
        could_be_data = any(name and name == cell for pair in pairs for name, cell in pair)
    if could_be_data:
        raise _header_or_data(row)


def _is_numeric_header(row: Row, below: list[Row], numeric: list[bool], args: Namespace) -> bool:
    """Say whether a first row of numbers, such as years or doses, is a header all the same."""
    if args.header:
        return True
    places = [
        place
        for place, is_numeric in enumerate(numeric)
        if is_numeric and not is_missing(row.cells[place], args.missing)
    ]
    if not all(looks_numeric(row.cells[place]) for place in places):
        raise _header_or_data(row)
    body = _sample(below, len(numeric))
    values = np.array([_value(row.cells[place]) for place in places])
    if not body or not places or len(np.unique(values)) < len(values):
        return False
    under = np.array([[_value(cells[place]) for place in places] for cells in body])
    corner = row.cells[0]
    row_names = [cells[0] for cells in body]

    several = len(values) > 1
    whole = bool((values % 1 == 0).all()) and all(row.cells[i].isdecimal() for i in places)
    rising = several and bool((np.diff(values) > 0).all())
    counting = whole and len(values) > 2 and values.tolist() == list(range(len(values)))
    years = whole and several and bool(((values > 1800) & (values < 2200)).all())
    above_fractions = whole and bool((np.mean(under % 1 > 0, axis=0) > 0.5).all())
    no_corner = not corner and all(row_names)

    if (counting or years) and (above_fractions or no_corner):
        return True
    if no_corner and row.cells[1 : 1 + len(row_names)] == row_names:
        return True  # a matrix of distances
    odd_corner = not numeric[0] and _is_odd_one_out(corner, row_names, rising)
    is_axis = _is_axis(values) and np.mean([_is_axis(other) for other in under]) < 0.5
    if counting or years or (above_fractions and several) or no_corner or odd_corner or is_axis:
        raise _header_or_data(row)
    return False


def _value(cell: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def _is_odd_one_out(corner: str, row_names: list[str], rising: bool) -> bool:
    """Say whether a first cell is unlike those under it, as "gene" is above g1, g2 and g3.

    Where those have no common pattern either, it takes rising numbers beside it to raise a doubt.
    """
    patterns = {re.sub(r"\d+", "0", name) for name in row_names}
    if re.sub(r"\d+", "0", corner) in patterns:
        return False
    return rising or (len(patterns) == 1 and len(set(row_names)) > 1)


def _is_axis(values: HostArray) -> bool:
    """Say whether numbers run like times or wavelengths, more evenly than by chance."""
    steps = np.diff(values)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(values) >= 8 or (len(values) >= 4 and np.allclose(steps, steps[0]))


def _header_or_data(row: Row) -> ValueError:
    return ValueError(
        f"Line {row.line + 1} could be a header or a row of data. Pass --header or --no-header."
    )
