"""Thirty steps in which an agent adds a feature to a small project, and mends its own mistake.

A model wrote the steps for this benchmark. The delays were not timed at a provider: they follow
from each reply's length, at the pace below.
"""

import json
from typing import NamedTuple

FIRST_TOKEN_S = 1.0
TOKENS_PER_S = 70
THINKING_TOKENS = 100  # before each call


class Step(NamedTuple):
    tool: str
    arguments: dict[str, object]
    fails: bool = False

    @property
    def delay_s(self) -> float:
        tokens = THINKING_TOKENS + len(json.dumps(self.arguments)) / 4
        return FIRST_TOKEN_S + tokens / TOKENS_PER_S


PROJECT = {
    "README.md": "# ledger\n\nSums a CSV of expenses: `python3 -m ledger FILE`.\n",
    ".gitignore": "__pycache__\n",
    "sample.csv": "date,amount\n2025-01-03,12.50\n2025-01-20,7.25\n2025-02-01,30\n",
    "ledger/__init__.py": "",
    "ledger/entries.py": """import csv
from decimal import Decimal


def load(path):
    with open(path) as file:
        return [(row["date"], Decimal(row["amount"])) for row in csv.DictReader(file)]


def total(entries):
    return sum(amount for _, amount in entries)
""",
    "ledger/__main__.py": """import argparse

from .entries import load, total

parser = argparse.ArgumentParser()
parser.add_argument("file")
options = parser.parse_args()
print(total(load(options.file)))
""",
    "test_entries.py": """import unittest

from ledger.entries import load, total


class Entries(unittest.TestCase):
    def test_total(self):
        self.assertEqual(str(total(load("sample.csv"))), "49.75")
""",
}

MONTHS = """from collections import defaultdict


def by_month(entries):
    sums = defaultdict(int)
    for date, amount in entries:
        sums[date[:6]] += amount
    return dict(sorted(sums.items()))
"""
MONTHS_TEST = """import unittest

from ledger.entries import load
from ledger.months import by_month


class Months(unittest.TestCase):
    def test_sample(self):
        self.assertEqual(by_month(load("sample.csv")), {"2025-01": 19.75, "2025-02": 30})

    def test_nothing(self):
        self.assertEqual(by_month([]), {})
"""
REPORT = """entries = load(options.file)
if options.monthly:
    for month, amount in by_month(entries).items():
        print(month, amount)
print(total(entries))
"""
MAIN = "ledger/__main__.py"


def read(path: str) -> Step:
    return Step("read", {"path": path})


def edit(path: str, old: str, new: str) -> Step:
    return Step("edit", {"path": path, "old_text": old, "new_text": new})


def run(command: str, fails: bool = False) -> Step:
    return Step("exec", {"command": command}, fails)


def git(*args: str) -> Step:
    return Step("git", {"args": args})


STEPS = [
    Step("ls", {"recursive": True}),
    read("README.md"),
    git("log", "--oneline"),
    read(MAIN),
    read("ledger/entries.py"),
    Step("find", {"glob": "test_*.py"}),
    read("test_entries.py"),
    read("sample.csv"),
    run("python3 -m unittest"),
    Step("grep", {"pattern": "total\\("}),
    Step("write", {"path": "ledger/months.py", "content": MONTHS}),
    Step("write", {"path": "test_months.py", "content": MONTHS_TEST}),
    run("python3 -m unittest", fails=True),
    read("ledger/months.py"),
    edit("ledger/months.py", "date[:6]", "date[:7]"),
    run("python3 -m unittest test_months"),
    edit(MAIN, "options = ", 'parser.add_argument("--monthly", action="store_true")\noptions = '),
    edit(MAIN, "print(total(load(options.file)))\n", REPORT),
    run("python3 -m ledger --monthly sample.csv", fails=True),
    read(MAIN),
    edit(MAIN, "load, total\n", "load, total\nfrom .months import by_month\n"),
    run("python3 -m ledger --monthly sample.csv"),
    Step("grep", {"pattern": "ledger", "glob": "*.md"}),
    edit("README.md", "FILE`.\n", "FILE`. With `--monthly`, each month's sum comes first.\n"),
    run("python3 -m unittest -v"),
    git("status", "--short"),
    git("diff"),
    git("add", "-A"),
    git("commit", "-m", "Add sums by month"),
    git("show", "--stat"),
]
