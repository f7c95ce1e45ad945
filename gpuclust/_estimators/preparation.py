"""What the command does to a table's columns, as a step of a pipeline."""

import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from gpuclust._backends.transfer import to_host
from gpuclust._typing import HostArray
from gpuclust._validation import inputs

#: What a cell may say, in lower case, in place of a value.
MISSING_MARKS = ("", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
#: The code of a category that the model was not fitted on.
UNSEEN = -1

_BOOLEANS = {"true": 1.0, "false": 0.0}
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(?:\.0*)?")


class Preparation(TransformerMixin, BaseEstimator):
    """Pick columns, fill their missing values, scale them, and one-hot encode categories.

    Parameters
    ----------
    fill : list, optional
        For each column, what replaces a missing value.
    offset, spread : list, optional
        Each column becomes ``(X - offset) / spread``.
    columns : list, optional
        The columns' names. A DataFrame is matched to them, and its other columns are ignored.
    categories : list, optional
        For each column, its categories, or None if it holds numbers.
    missing : list of str, optional
        Further marks for a missing value, such as ``"-999"``.
    """

    def __init__(
        self,
        fill: list[float] | None = None,
        offset: list[float] | None = None,
        spread: list[float] | None = None,
        columns: list[str] | None = None,
        categories: list[list[str] | None] | None = None,
        missing: list[str] | None = None,
    ) -> None:
        self.fill = fill
        self.offset = offset
        self.spread = spread
        self.columns = columns
        self.categories = categories
        self.missing = missing

    @property
    def n_columns(self) -> int | None:
        """The number of columns that it takes, or None if it takes any."""
        return len(self.fill or self.spread or self.columns or self.categories or ()) or None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing: the values are given."""
        return self

    def transform(self, X: Any) -> HostArray:
        """Return the features of each row."""
        columns = self._pick_columns(X)
        if self.n_columns not in (None, len(columns)):
            raise ValueError(
                f"X has {len(columns)} features, but the model expects {self.n_columns}."
            )
        values = np.empty((len(columns[0]), len(columns)))
        for place, cells in enumerate(columns):
            name = self.columns[place] if self.columns else str(place)
            categories = self.categories[place] if self.categories else None
            if categories is None:
                values[:, place] = _parse_numbers(cells, self.missing or [])
            else:
                values[:, place] = _encode_categories(cells, categories, name)
        return self.transform_values(values)

    def transform_values(self, values: HostArray) -> HostArray:
        """Return the features of rows that hold numbers, NaN, and the codes of categories."""
        if self.fill is not None:
            values = np.where(np.isnan(values), self.fill, values)
        if self.spread is not None:
            values = (values - np.array(self.offset)) / np.array(self.spread)
        if self.categories is None:
            return values
        features = [
            column[:, None] if names is None else column[:, None] == np.arange(len(names))
            for column, names in zip(values.T, self.categories, strict=True)
        ]
        return np.hstack(features, dtype=np.float64)

    def _pick_columns(self, X: Any) -> list[HostArray]:
        """Return the model's columns: by name if both it and ``X`` have names, else as they are."""
        # An Arrow table's ``columns`` are its data.
        labels = list(getattr(X, "column_names", getattr(X, "columns", ())))
        if self.columns is not None and labels:
            names = [str(label) for label in labels]
            places = [find_column(names, name) for name in self.columns]
            if None not in places:
                return [np.asarray(X[labels[place]]) for place in places if place is not None]
            if labels != list(range(len(labels))):  # pandas numbers columns that have no names.
                absent = self.columns[places.index(None)]
                raise ValueError(f"The model needs one column named {absent!r}.")
        rows = np.asarray(X, object) if self.categories else to_host(inputs.as_array(X))
        inputs.check_shape(rows.shape)
        return list(rows.T)

    def __sklearn_is_fitted__(self) -> bool:
        return True


def find_column(names: Sequence[str], name: str) -> int | None:
    """Return the place of the only column of a name: as it is spelt, or else in any letter case."""
    if name in names:
        return names.index(name) if names.count(name) == 1 else None
    wanted = _fold(name)
    alike = [place for place, own in enumerate(names) if _fold(own) == wanted]
    return alike[0] if len(alike) == 1 else None


def category_key(cell: Any) -> str:
    """Return what all spellings of a category share, such as Yes and yes, or 1 and 1.0."""
    text = _fold(str(cell))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] + whole[2] if whole else text


def category_codes(categories: Sequence[str]) -> dict[str, int]:
    """Return the code for the key of each category that a model was fitted on."""
    codes = {category_key(name): code for code, name in enumerate(categories)}
    # Programs rewrite the mark for a missing value: pandas reads an empty cell as NaN.
    marks = [key for key in codes if key in MISSING_MARKS]
    if len(marks) == 1:
        codes |= dict.fromkeys(MISSING_MARKS, codes[marks[0]])
    return codes


def warn_of_unseen(column: str, categories: Iterable[str]) -> None:
    """Report categories that the model was not fitted on, if there are any."""
    names = [repr(name[:40]) for name in dict.fromkeys(categories)]
    if names:
        more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        warnings.warn(
            f"Column {column!r} has categories that the model has not seen: "
            f"{', '.join(names[:5])}{more}. Their rows count as in none of its categories.",
            stacklevel=2,
        )


def numeric_marks(marks: Iterable[str]) -> list[float]:
    """Return the marks for a missing value that are numbers, so that -999 matches -999.0."""
    numbers = []
    for mark in marks:
        with suppress(ValueError):
            numbers.append(float(mark))
    return numbers


def mask_marks(values: HostArray, marks: Iterable[str]) -> HostArray:
    """Return numbers as float64, with NaN for each that equals a mark for a missing value."""
    result = values.astype(np.float64)
    for mark in numeric_marks(marks):
        with np.errstate(over="ignore"):
            result[values == mark] = np.nan  # In the values' own type, which may be float32.
    return result


def _fold(text: str) -> str:
    """Return text without differences of letter case, Unicode form or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _parse_numbers(cells: HostArray, marks: list[str]) -> HostArray:
    if cells.dtype.kind in "OUS":
        words = dict.fromkeys([*MISSING_MARKS, *marks], math.nan) | _BOOLEANS
        texts = np.strings.lower(np.strings.strip(cells.astype(str))).tolist()
        cells = np.array([words.get(text, text) for text in texts], np.float64)
    return mask_marks(inputs.as_array(cells), marks)


def _encode_categories(cells: HostArray, categories: list[str], column: str) -> HostArray:
    known = category_codes(categories)
    texts, inverse = np.unique(cells.astype(str), return_inverse=True)
    codes = np.array([known.get(category_key(text), UNSEEN) for text in texts], np.int64)
    warn_of_unseen(column, texts[codes == UNSEEN].tolist())
    return codes[inverse]
