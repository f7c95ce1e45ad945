"""Errors that callers may want to word in their own way."""


class RowError(ValueError):
    """A fault in one row of the input. ``row`` counts from 0, and fills ``{row}`` in the text."""

    def __init__(self, template: str, row: int) -> None:
        # Both go to the base class, so that the error survives pickling by a Dask worker.
        super().__init__(template, row)
        self.template = template
        self.row = row

    def message(self, row: int | str) -> str:
        """Word the error for another number of the row, such as its line in a file."""
        return self.template.replace("{row}", str(row))

    def __str__(self) -> str:
        return self.message(self.row)
