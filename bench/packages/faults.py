"""Small faults at random places, by a reading of the source that shares nothing with the search."""

import random
import re
from pathlib import Path

from pinned import Fault, Package

NO_CODE = {
    "Python": r'"""[\s\S]*?"""|#.*|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'',
    "JavaScript": r"/\*[\s\S]*?\*/|//.*|= /.*|'(?:\\.|[^'\\\n])*'",
    "C": r'/\*[\s\S]*?\*/|(?m:^\s*#.*)|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'',
}

# What to find, and what to put in its place.
SLIPS = (
    (r"(?<= )<(?= )", "<="),
    (r"(?<= )<=(?= )", "<"),
    (r"(?<= )>(?= )", ">="),
    (r"(?<= )>=(?= )", ">"),
    (r"(?<= )==(?==? )", "!="),
    (r"(?<= )!=(?==? )", "=="),
    (r"(?<= )\+(?==? )", "-"),
    (r"(?<= )-(?==? )", "+"),
    (r"&&", "||"),
    (r"\|\|", "&&"),
    (r"\band\b", "or"),
    (r"\bor\b", "and"),
    (r"(?<!is )\bnot (?!in\b)|!(?=\w)", ""),
    (r"\bis(?= None)", "is not"),
    (r" [-+] 1\b", ""),
    (r"(?<![\w.])0(?![\w.])", "1"),
    (r"(?<![\w.])1(?![\w.])", "2"),
    (r"\btrue\b", "false"),
    (r"\bFalse\b", "True"),
    (r"\bbreak\b", "continue"),
)


def chosen(package: Package, directory: Path) -> Fault:
    path, (old, new) = package.sources[0], package.fault
    return Fault(path, (directory / path).read_text().index(old), old, new)


def shuffled(package: Package, directory: Path, seed: int) -> list[Fault]:
    faults = []
    for path in package.sources:
        text = (directory / path).read_text()
        code = re.sub(NO_CODE[package.language], lambda found: "\0" * len(found[0]), text)
        for pattern, new in SLIPS:
            faults += [Fault(path, m.start(), m[0], new) for m in re.finditer(pattern, code)]
    random.Random(f"{package.name} {seed}").shuffle(faults)
    return faults


def plant(fault: Fault, directory: Path) -> str:
    """Returns a description."""
    file = directory / fault.path
    text = file.read_text()
    file.write_text(text[: fault.start] + fault.new + text[fault.start + len(fault.old) :])
    line = text.count("\n", 0, fault.start) + 1
    return f"{fault.path}:{line} `{fault.old.strip()}` to `{fault.new.strip()}`"
