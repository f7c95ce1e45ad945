"""Work out, from its first lines, where a text table starts and what its columns are called.

Where two readings are likely, it stops and names the option that chooses between them.
"""

import csv
import re
from collections import Counter
from typing import NamedTuple

WHITESPACE = "whitespace"
GAPS = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, " ": WHITESPACE}
# A number as people write it, which is more than can be read without being told how.
_NUMBER = re.compile(
    r"(?=.*\d)[-+\u2212(]?[$€£¥]? ?[-+\u2212]?(\d+|\d{1,3}([\s,.'\u2019]\d{3})+)?([.,]\d*)?"
    r"(e[-+]?\d+)?\s?[%$€£¥)]?|[-+]?inf(inity)?",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    """The shape of a text table."""

    skip: int  # lines above the first row of data
    width: int
    names: list[str] | None


def looks_numeric(cell: str) -> bool:
    """Say whether a cell is meant as a number."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_numeric_column(cells: list[str]) -> bool:
    """Say whether a column is meant as numbers: it has more of them than kinds of other text."""
    kinds = Counter(cell.strip().lower() for cell in cells)
    others = [cell for cell in kinds if cell not in GAPS and not looks_numeric(cell)]
    numbers = len(cells) - sum(kinds[cell] for cell in (*GAPS, *others))
    return numbers >= len(others) and numbers > 0


def split(line: str) -> list[str]:
    """Split a line at runs of blanks outside quotes."""
    blanks = line.strip().replace("\t", " ")
    return next(csv.reader([blanks], delimiter=" ", skipinitialspace=True))


def separator_of(lines: list[str], given: str | None, decimal: str) -> str:
    """Return the separator that gives the later lines one width. Commas also mark decimals."""
    if given is not None:
        given = _SEPARATORS.get(given.lower(), given)
        if len(given.encode()) != 1 and given != WHITESPACE:
            raise ValueError(f"--sep must be one character, tab or whitespace, not {given!r}.")
        return given

    def evenness(separator: str) -> float:
        rows = (
            map(split, lines) if separator == WHITESPACE else csv.reader(lines, delimiter=separator)
        )
        widths = [len(row) for row in rows if any(map(str.strip, row))]
        widths = widths[len(widths) // 4 :] or [1]
        width, count = Counter(widths).most_common(1)[0]
        return count / len(widths) if width > 1 else 0.0

    scores = {separator: evenness(separator) for separator in "\t;|,"}
    # Blanks between numbers, as in "5,1 3,5", show that the commas are not separators.
    spaced = sum(bool(re.search(r",\d+ +-?\d+,\d", line)) for line in lines) > len(lines) / 2
    if decimal == "," or spaced:
        scores[","] /= 2
    best = max(scores, key=scores.__getitem__)
    if (scores[best] < 0.6 or best == "\t") and evenness(WHITESPACE) > scores[best]:
        return WHITESPACE
    return best if scores[best] or decimal == "." else ";"


def layout_of(lines: list[str], separator: str, header: bool | None, skip: int) -> Layout:
    """Pass over titles and empty rows, but never over a row of numbers."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], skip
    for cells in reader:
        if any(map(str.strip, cells)):
            rows.append((start, [cell.strip() for cell in cells]))
        start = skip + reader.line_num
    if not rows:
        raise ValueError("The table is empty.")
    width = Counter(len(cells) for _, cells in rows[len(rows) // 4 :]).most_common(1)[0][0]
    body = [cells for _, cells in rows[len(rows) // 2 :][:200] if len(cells) == width]
    numeric = [is_numeric_column([cells[i] for cells in body]) for i in range(width)]
    names = None
    for place, (line, cells) in enumerate(rows):
        if len(cells) == width - 1 and width > 2 and not any(map(looks_numeric, cells)):
            cells = ["", *cells]  # R leaves the column of row names out of the header.
        fits = len(cells) >= width and not any(cells[width:])
        title = len(cells) != width or (sum(map(bool, cells)) == 1 and width > 1)
        if fits and header and names is None and not (title and not all(cells[:width])):
            names = cells[:width]
        elif _is_data(cells, numeric) or (0 < place == len(rows) - 1 and not any(numeric)):
            if header is None and names is None and _may_be_names(cells, numeric, body, line):
                names = cells[:width]
                continue
            return Layout(line, width, names)
        elif names is not None and all(names[1:]) and fits:
            return Layout(line, width, names)  # Its cells will be refused by name.
        elif fits and header is False:
            return Layout(line, width, None)
        elif fits:
            names = cells[:width]
    raise ValueError("The table has no rows of numbers.")


def _is_data(cells: list[str], numeric: list[bool]) -> bool:
    """Say whether most of a row's cells, in the numeric columns, are numbers or gaps."""
    if len(cells) != len(numeric):
        return sum(map(looks_numeric, cells)) > max(1, len(cells) / 2)
    own = [cell for cell, wanted in zip(cells, numeric, strict=True) if wanted]
    numbers = sum(map(looks_numeric, own))
    return numbers > 0 and numbers >= sum(cell.lower() not in GAPS for cell in own) / 2


def _may_be_names(cells: list[str], numeric: list[bool], body: list[list[str]], line: int) -> bool:
    """Say whether a first row of numbers, such as 0, 1, 2 or years, is a header all the same."""
    places = [i for i, cell in enumerate(cells[: len(numeric)]) if numeric[i] and cell.isdecimal()]
    values = [int(cells[i]) for i in places]
    counting = len(values) > 1 and values == list(range(values[0], values[0] + len(values)))
    years = len(values) > 1 and all(1800 < value < 2200 for value in values)
    words = [c for c, n in zip(cells, numeric, strict=False) if n and c.lower() not in GAPS]
    whole = all(cell.isdecimal() or not looks_numeric(cell) for cell in words)
    if whole and (counting or years):
        if all(any(not row[i].isdecimal() for row in body) for i in places) and values[0] != 1:
            return True
        doubt = (len(values) > 2 and values[0] == 0) or years
    else:
        doubt = not all(map(looks_numeric, words))
    if doubt:
        raise ValueError(
            f"Line {line + 1} could be a header or a row of data. Pass --header or --no-header."
        )
    return False
