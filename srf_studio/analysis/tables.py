"""CSV output of numeric tables."""

import csv
import os
import sys
from collections.abc import Iterable, Sequence

from srf_studio.files.atomic import write_atomically

Cell = str | int | float
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_table(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Cell]]
) -> None:
    """Write UTF-8 CSV. The undecodable bytes of a file name become escape sequences."""
    # The byte-order mark makes spreadsheets read UTF-8.
    with (
        write_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(format_cell, header))
        writer.writerows(map(format_cell, row) for row in rows)


def escape_undecodable_bytes(text: str) -> str:
    r"""Replace the bytes of a file name that are not UTF-8 with sequences such as \xe9."""
    return text.encode(errors=sys.getfilesystemencodeerrors()).decode(errors="backslashreplace")


def format_cell(cell: Cell) -> str:
    """Return the text that `write_table` stores for `cell`."""
    if isinstance(cell, str):
        cell = escape_undecodable_bytes(cell)
        # Prevent spreadsheets from evaluating the text as a formula.
        return f"'{cell}" if cell.startswith(_FORMULA_PREFIXES) else cell
    return str(cell) if isinstance(cell, int) else f"{cell:.8g}"
