"""Time jaxswitch's public calls beside its peers, and print accuracy beside time.

    python scripts/benchmark.py [SECTION ...] [--quick]

A peer that is not installed is left out; `docs/performance.md` says how to get them.
"""

import argparse

from benchmarks import SECTIONS
from reproduction import print_table
from timing import machine

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--quick", action="store_true", help="small sizes and no peers, as a check")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}")
    print(machine())
    for name in given.sections or SECTIONS:
        title, header, rows = SECTIONS[name]
        print_table(f"## {title} (`{name}`)", header, rows(given.quick))
