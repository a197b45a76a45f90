"""docs/limits.md and the tests hold each other: no row is without a test or a stated reason."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT
from limiting import GIB, KIB, MIB, all_edges, rows, stands_in, value_of

TRIED = ("both", "past")
WHY_NOT = {
    "long": "the wait is ten minutes or more, on a clock that a test cannot move",
    "large": "reaching it takes gigabytes, or hundreds of thousands of something",
    "host": "the machine's own limit comes first, or decides it",
    "stuck": "only a fault in bothy or in the kernel makes the wait run out",
    "unseen": "past it the work is slower or less thorough, and no answer says so",
    "others": "another program keeps to it, as it was told to",
}


@dataclass
class Entry:
    section: str
    start: str
    kind: str
    proof: str

    @property
    def row(self):
        """Its key, or None unless it has exactly one."""
        found = [key for key in rows() if key[0] == self.section and key[1].startswith(self.start)]
        found = [key for key in found if key[1] == self.start] or found
        return found[0] if len(found) == 1 else None


def ledger():
    for line in Path(__file__).with_name("limits_ledger.txt").read_text().splitlines():
        if line.startswith("## "):
            section = line[3:]
        elif line and not line.startswith("#"):
            yield Entry(section, *line.split(" | "))


def constant(path, expression):
    """Of C or TypeScript. A name is looked for in that file, and then in the headers beside it."""
    files = [ROOT / path, *sorted((ROOT / path).parent.glob("*.h")), ROOT / "src/base/clock.h"]
    source = "".join(file.read_text() for file in files)

    def resolve(match):
        units = {"KIB": KIB, "MIB": MIB, "GIB": GIB, "INT64_C": "", "UINT64_C": ""}
        if match[0] in units:
            return str(units[match[0]])
        definition = re.search(rf"(?:#define|const) {match[0]} =?(.+?)(?:;|/\*|$)", source, re.M)
        return f"({constant(path, definition[1])})"

    plain = re.sub(r"\(\w+_t\)|(?<=\d)[LU]+\b", "", expression)
    return eval(re.sub(r"\b[A-Z]\w+", resolve, plain), {"__builtins__": {}})


def test_every_row_is_tried_or_says_why_not():
    tried = {(edge.section, edge.what) for edge in all_edges()}
    listed = [entry.row for entry in ledger()]
    assert [entry for entry in ledger() if not entry.row or entry.row in tried] == []
    assert len(listed) == len(set(listed))
    assert set(rows()) - tried - set(listed) == set(), "add to edges_*.py or limits_ledger.txt"


def test_each_edge_has_its_figure_and_its_refusal_from_its_row():
    for edge in all_edges():
        row = rows()[edge.section, edge.what]
        assert stands_in(edge.figure, row.limit), edge.name
        assert edge.past is None or stands_in(str(edge.past), row.past), edge.name


def test_the_tests_that_the_ledger_names_exist():
    for entry in (entry for entry in ledger() if entry.kind in TRIED):
        file, name = entry.proof.split("::")
        [path] = (ROOT / "tests").glob(f"*/{file}")
        assert re.search(rf"^(def |TEST\(|static void ){name}\b", path.read_text(), re.M), entry


def test_figures_that_are_not_tried_are_the_sources():
    wrong = []
    for entry in (entry for entry in ledger() if entry.kind not in TRIED):
        assert entry.kind in WHY_NOT, entry
        for figure, path, name in re.findall(r"([^;]+?) = (\S+):([^;]+)(?:; )?", entry.proof):
            stated = value_of(figure) * (1000 if "_MS" in name else 1)
            if not stands_in(figure, rows()[entry.row].limit) or constant(path, name) != stated:
                wrong.append((entry.start, figure, constant(path, name)))
    assert wrong == []


@pytest.mark.parametrize(("figure", "cell"), [("6", "64"), ("100", "100,000"), ("000", "1,000")])
def test_a_figure_is_not_found_inside_another(figure, cell):
    assert not stands_in(figure, cell)
