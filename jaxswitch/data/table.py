"""Read columns of numbers from a text table, as loggers and spreadsheets write them."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxswitch.data.header import MAX_TITLE_LINES, NUMBER, Header, find_header, split_rows

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**31
_SAMPLE_ROWS = 200
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def read_columns(path: str | PathLike[str], names: Sequence[str]) -> pd.DataFrame:
    """Read the named columns of a UTF-8 text table as floats.

    Cells may be separated by commas, semicolons, tabs, bars or spaces, and numbers may have
    decimal commas. Titles above the header and blank rows are skipped; empty cells are NaN.

    Args:
        path: The file.
        names: The columns to read. Case and spaces count only where they tell two columns apart.

    Returns:
        One float64 column for each name, in that order, spelt as in the file.

    Raises:
        OSError: If the file cannot be opened.
        ValueError: With one line on the cause, if a column is absent, a cell is not a number or
            could be two, a row does not fit the header, or the file is not UTF-8 or over 2 GiB.
    """
    path = Path(path)
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ValueError(f"the file has {size} bytes; the limit is {MAX_BYTES}")
        return _read(path.read_text(encoding="utf-8-sig"), names)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not UTF-8 text; save the file as CSV in UTF-8"
    except (ValueError, csv.Error) as error:
        cause = " ".join(str(error).splitlines())
    raise ValueError(f"{path}: {cause}")


def _read(text: str, names: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    if (nul := text.find("\0")) >= 0:  # pandas would end the cell there without a word.
        line = text.count("\n", 0, nul) + 1
        raise ValueError(f"line {line} holds a NUL byte; save the file as CSV in UTF-8")
    lines = text.split("\n", MAX_TITLE_LINES + _SAMPLE_ROWS)[: MAX_TITLE_LINES + _SAMPLE_ROWS]
    header = find_header(lines[: MAX_TITLE_LINES + 2], names)
    places = [header.place(name) for name in names]
    start = sum(len(line) + 1 for line in lines[: header.line + 1])
    body = text[start:].rstrip("\n " + header.separator)
    if not body:
        raise ValueError(f"there are no rows below the header on line {header.line + 1}")

    sample = split_rows(lines[header.line + 1 :], header.separator)
    cells = [row[place].strip() for row in sample for place in places if place < len(row)]
    decimal = "," if _decimal_marks(cells) == {","} else "."
    values = _values(body, header, places, decimal)
    if np.isnan(values).all(axis=0).any():
        filled = _without_blank_rows(body, header, set(places))
        values = values if len(filled) == len(body) else _values(filled, header, places, decimal)
    return pd.DataFrame(values.T, columns=[header.names[place] for place in places], copy=False)


def _values(body: str, header: Header, places: list[int], decimal: str) -> np.ndarray:
    """Read (columns, rows), blank rows included, and refuse rows that do not fit the header."""
    width = len(header.names)
    # Every column is read: when told to skip some, pandas lets a row be too long.
    table = _parse(body, header, decimal=decimal)
    too_wide = any(table[spare].notna().any() for spare in (width, width + 1))
    if too_wide or (header.separator == " " and table[width - 1].isna().any()):
        _check_widths(body, header)

    texts = [place for place in places if table[place].dtype.kind not in "biuf"]
    # Before pandas 3.1, only 17 digits are kept, and leading zeros count among them.
    tiny = [place for place in places if place not in texts and (table[place].abs() < 1e-6).any()]
    if tiny and re.search(re.escape(decimal) + r"000000(?=\d{11})0*[1-9]\d*(?![\deE])", body):
        texts += tiny
    spelt = _parse(body, header, usecols=texts, dtype=object) if texts else table
    return np.array(
        [
            _numbers(spelt[place], header, place, decimal) if place in texts else table[place]
            for place in places
        ],
        float,
    )


def _parse(body: str, header: Header, **options: Any) -> pd.DataFrame:
    """Read a row for each line. Columns are numbered, with two spare ones for rows too long."""
    import pandas as pd

    numbered = header.separator.join(map(str, range(len(header.names) + 2)))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Such columns are read again.
            table = pd.read_csv(
                io.BytesIO(f"{numbered}\n{body}".encode()),
                sep=r"\s+" if header.separator == " " else header.separator,
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                **options,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _check_widths(body, header)
        raise ValueError(f"below line {header.line + 1}, {error}; look for a stray quote") from None
    table.columns = table.columns.astype(int)
    return table


def _check_widths(body: str, header: Header) -> None:
    width = len(header.names)
    for line, row in enumerate(split_rows(body.split("\n"), header.separator), header.line + 2):
        found = f"line {line} has {len(row)} cells but the header has {width}"
        if len(row) > width + 2 or any(cell.strip() for cell in row[width:]):
            fix = "; with decimal commas, separate cells by ';'" if header.separator == "," else ""
            raise ValueError(f"{found}: {header.separator.join(row)!r:.60}{fix}")
        if header.separator == " " and 0 < len(row) < width:
            raise ValueError(f"{found}, and spaces cannot show which is empty; write NaN there")


def _without_blank_rows(body: str, header: Header, wanted: set[int]) -> str:
    # A row of empty cells is a blank row if it lacks even what was not asked for, such as its
    # time. Otherwise it may be a lost sample, which no lag must cross.
    if len(wanted) < len(header.names):
        filler = rf'[ \t{re.escape(header.separator)}]|""'
    elif len(header.names) > 1:
        filler = " " if header.separator == "\t" else r"[ \t]"
    else:
        filler = ""
    return re.sub(rf"\n(?:{filler})*+(?=\n|\Z)", "", f"\n{body}")[1:]


def _decimal_marks(cells: Sequence[str]) -> set[str]:
    """The marks that some cell uses in a way that cannot be for thousands."""
    sure = [c for c in cells if NUMBER.fullmatch(c) and not _MAYBE_THOUSANDS.fullmatch(c)]
    return set("".join(sure)) & {".", ","}


def _numbers(column: pd.Series, header: Header, place: int, decimal: str) -> np.ndarray:
    """Settle the spelling of a column of text, or say what is wrong."""
    cells = [str(cell).strip() for cell in column.tolist()]
    marks = _decimal_marks(cells) or {decimal}
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if _MAYBE_THOUSANDS.fullmatch(cell) and marks != {cell[-4]}:
            problem = (
                f"could be {cell[:-4]}.{cell[-3:]} or {cell[:-4]}{cell[-3:]}; "
                "write the file with decimal points and no thousands separators"
            )
        elif NUMBER.fullmatch(cell):
            values[row] = float(cell.replace(",", ".").replace("−", "-"))
            continue
        elif cell.casefold() in ("true", "false"):
            values[row] = cell.casefold() == "true"
            continue
        elif cell.casefold() in _MISSING:
            continue
        else:
            problem = "is not a number; write digits alone, empty the cell, or delete the line"
        line = header.line + 2 + row
        raise ValueError(f"line {line}: {cell!r:.40} in column {header.names[place]!r} {problem}")
    return values
