"""Prints "passed NAME", "failed NAME" or "skipped NAME" for each test in a JUnit report."""

import sys
from xml.etree import ElementTree


def main(report: str) -> None:
    outcomes: dict[str, set[str]] = {}
    for case in ElementTree.parse(report).iter("testcase"):
        # A test appears twice if both it and its teardown failed.
        name = f"{case.get('classname')}.{case.get('name')}"
        outcomes.setdefault(name, set()).update(child.tag for child in case)
    for name, tags in outcomes.items():
        if tags & {"failure", "error"}:
            print("failed", name)
        else:
            print("skipped" if "skipped" in tags else "passed", name)


if __name__ == "__main__":
    main(sys.argv[1])
