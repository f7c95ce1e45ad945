"""Recognise and parse cells: numbers, missing values and categories."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust._core.clusters import LARGEST
from gpuclust._estimators.preparation import (
    MISSING_MARKS,
    UNSEEN,
    category_codes,
    category_key,
    mask_marks,
)
from gpuclust._typing import HostArray

# A number as people write it, which is more than can be read without being told how.
_WRITTEN_NUMBER = re.compile(
    r"""
    (?=.*\d)
    [-+\u2212(]? [$€£¥]? \ ? [-+\u2212]?        # signs and a currency
    (\d+ | \d{1,3}([\s,.'\u2019]\d{3})+)?       # digits, perhaps grouped in thousands
    ([.,]\d*)? (e[-+]?\d+)?                     # a fraction and an exponent
    \s? [%$€£¥)]?
    | [-+]?inf(inity)? | true | false
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PLAIN_NUMBER = r"^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+(e[-+]?\d+)?\s*", re.IGNORECASE)


def looks_numeric(cell: str) -> bool:
    """Say whether a cell is meant as a number. TRUE and FALSE are."""
    return _WRITTEN_NUMBER.fullmatch(cell.strip()) is not None


def is_missing(cell: str, marks: Iterable[str] = ()) -> bool:
    """Say whether a cell holds a usual mark for a missing value, or one of the given marks."""
    text = cell.strip().lower()
    return text in MISSING_MARKS or text in marks


def is_numeric_column(cells: list[str]) -> bool:
    """Say whether a column is meant as numbers: it has more of them than kinds of other text."""
    counts = Counter(cell.strip().lower() for cell in cells if not is_missing(cell))
    words = [cell for cell in counts if not looks_numeric(cell)]
    n_numbers = counts.total() - sum(counts[word] for word in words)
    return n_numbers > 0 and n_numbers >= len(words)


def has_text_type(cells: Any) -> bool:
    """Say whether a column is of an Arrow type for text."""
    return cells.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(cells.type)


def as_text(cells: Any) -> Any:
    """Return a column of any type as text, with an empty cell for each null."""
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()])
    return cells.cast(pa.string()).fill_null("")


class NotANumber(ValueError):
    """The cell at ``place`` in a batch's column cannot be read as a number."""

    def __init__(self, place: int) -> None:
        self.place = place


def parse_numbers(cells: Any, decimal: str, marks: list[str]) -> HostArray:
    """Return a column as float64, with NaN for each missing value."""
    if has_text_type(cells):
        numbers = _parse_text(cells, decimal, marks)
    elif pa.types.is_floating(cells.type):
        numbers = cells
    else:
        numbers = cells.cast(pa.float64(), safe=False)
    values = mask_marks(numbers.to_numpy(zero_copy_only=False), marks)
    too_large = np.abs(values) > LARGEST
    if too_large.any():
        raise NotANumber(int(too_large.argmax()))
    return values


def _parse_text(cells: Any, decimal: str, marks: list[str]) -> Any:
    if decimal == ".":
        try:
            return cells.cast(pa.float64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # Some cell needs a closer look.
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string())))
    text = pc.if_else(pc.is_in(text, pa.array([*MISSING_MARKS, *marks])), None, text)
    text = pc.if_else(pc.equal(text, "true"), "1", text)
    text = pc.if_else(pc.equal(text, "false"), "0", text)
    text = pc.replace_substring(pc.utf8_ltrim(text, "+"), "\u2212", "-")
    if decimal == ",":
        # A point may then separate thousands, so it is made to fail the check below.
        text = pc.replace_substring(text, ".", "?")
        text = pc.replace_substring(text, ",", ".")
    first_bad = pc.index(pc.match_substring_regex(text, _PLAIN_NUMBER), False).as_py()
    if first_bad >= 0:
        raise NotANumber(first_bad)
    return text.cast(pa.float64())


def remedy_for(cell: str, decimal: str) -> str:
    """Return advice on a cell that is not a number."""
    if decimal == "." and _DECIMAL_COMMA.fullmatch(cell):
        return "If the comma marks decimals, pass --decimal , and if thousands, remove it"
    if looks_numeric(cell):
        return "Numbers must be finite, with no units or thousands separators. Correct it"
    return (
        f"Correct it, or treat it as missing with --missing {cell[:40]!r} --impute, or name the "
        "column in --categorical"
    )


class CategoryEncoder:
    """Number a column's categories as they appear, or as a saved model has them."""

    def __init__(self, fitted: list[str] | None = None) -> None:
        self.is_fitted = fitted is not None
        self.categories = list(fitted or [])
        self.unseen: dict[str, None] = {}  # an ordered set
        self._codes = category_codes(self.categories)

    def encode(self, cells: Any) -> HostArray:
        """Return the code of each cell."""
        distinct = as_text(cells).dictionary_encode()
        codes = [self._code(text.strip()) for text in distinct.dictionary.to_pylist()]
        return np.array(codes, np.int32)[distinct.indices.to_numpy()]

    def _code(self, text: str) -> int:
        key = category_key(text)
        if key not in self._codes:
            if self.is_fitted:
                self.unseen[text] = None
                return UNSEEN
            self._codes[key] = len(self.categories)
            self.categories.append(text)
        return self._codes[key]
