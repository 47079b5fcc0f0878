"""Find a table's header line and separator, guided by the column names that are wanted."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

SEPARATORS = (";", "\t", "|", ",", " ")  # A space stands for any run of spaces and tabs.
MAX_TITLE_LINES = 200

NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?")


def split_rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Cut lines into cells, where pandas would."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class Header:
    """A header: its line (from 0), the separator, and the names as the file spells them."""

    line: int
    separator: str
    names: list[str]

    def places(self, name: str) -> list[int]:
        """The columns that a name could mean, by the strictest reading that finds any."""
        for reading in (str.strip, _without_case, _without_spaces):
            wanted = reading(name)
            found = [i for i, own in enumerate(self.names) if own and reading(own) == wanted]
            if found:
                return found
        return []

    def place(self, name: str) -> int:
        """The one column that a name means."""
        found = self.places(name)
        if not found:
            shown = ", ".join(f"{own!r:.40}" for own in self.names[:40])
            more = ", …" if len(self.names) > 40 else ""
            raise ValueError(f"no column {name!r}; line {self.line + 1} names {shown}{more}")
        if len(found) > 1:
            both = " and ".join(f"{i + 1} ({self.names[i]!r})" for i in found[:2])
            raise ValueError(f"{name!r} could be column {both} of line {self.line + 1}; rename one")
        return found[0]


def find_header(lines: Sequence[str], wanted: Sequence[str]) -> Header:
    """Pick the line and separator that give most of the names, above a row of numbers."""
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t ]*', lines[0], re.IGNORECASE)
    filled = [number for number, line in enumerate(lines) if line.strip("".join(SEPARATORS))]
    filled = filled[1:] if declared else filled
    if not filled:
        raise ValueError("the file is empty")

    separators = [declared[1]] if declared else SEPARATORS
    below = dict(zip(filled, [*(lines[number] for number in filled[1:]), ""], strict=True))

    def best(numbers: Sequence[int]) -> tuple[tuple[int, ...], Header]:
        ranked = (_rank(n, lines[n], below[n], s, wanted) for s in separators for n in numbers)
        return max(ranked, key=lambda candidate: candidate[0])

    # Only a line that spells a name can give it, so the others are read just for a refusal.
    spelt = [_without_spaces(name).replace('"', "") for name in wanted]
    bare = {number: _without_spaces(lines[number]).replace('"', "") for number in filled}
    rank, header = best([n for n in filled if any(name in bare[n] for name in spelt)] or filled)
    return header if rank[0] else best(filled)[1]


def _rank(
    number: int, line: str, next_line: str, separator: str, wanted: Sequence[str]
) -> tuple[tuple[int, ...], Header]:
    """Read a line as the header, and say how well that works, first by the names that it gives."""
    names, below = _cells(line, separator), _cells(next_line, separator)
    header = Header(number, separator, names)
    has_words = not all(NUMBER.fullmatch(name) for name in names)
    found = sum(bool(header.places(name)) for name in wanted)
    above_numbers = any(map(NUMBER.fullmatch, below))
    fits = above_numbers and len(below) == len(names)
    if separator == " " and not fits and re.search("[,;|\t]", line):
        found = 0  # Those were words within the cells of some other separator.
    if 0 < found < len(wanted) and not above_numbers:
        found = 0  # A title may hold one of the names.
    if found:
        return (found, fits and has_words, above_numbers, 0), header
    # The first line of the widest table, so that a refusal can list its columns.
    return (0, fits, len(names) * fits, -number), header


def _cells(line: str, separator: str) -> list[str]:
    line = re.sub("^[#%] ", "", line)  # Comment marks come from numpy.savetxt and MATLAB.
    cells = [cell.strip() for cell in next(split_rows([line], separator), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _without_case(name: str) -> str:
    return name.strip().casefold()


def _without_spaces(name: str) -> str:
    return re.sub(r"[\s_]+", "", name.casefold())
