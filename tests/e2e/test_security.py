"""The build's hardening, and that each promise of docs/security.md has its tests."""

import json
import re
import subprocess

import pytest

from harness import BUILD, PROGRAMS, ROOT

HARDENING = {"-D_FORTIFY_SOURCE=2", "-fstack-protector-strong", "-fstack-clash-protection"}


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_programs_are_linked_hardened(program):
    command = ["readelf", "--wide", "--segments", "--dynamic", "--symbols", BUILD / program]
    elf = subprocess.check_output(command, text=True, env={"PATH": "/usr/bin:/bin"})
    assert {"NOW", "PIE"} <= set(re.search(r"\(FLAGS_1\) +Flags: (.*)", elf)[1].split())
    assert "GNU_RELRO" in elf
    assert "TEXTREL" not in elf
    assert re.search(r"GNU_STACK .* RW +0x", elf)
    assert not re.search(r"LOAD .* RWE", elf)
    assert "__stack_chk_fail" in elf
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    if {each["name"]: each["value"] for each in options}["optimization"] != "0":
        assert "__vsnprintf_chk" in elf  # the fortified one


def test_every_source_file_is_compiled_hardened():
    steps = json.loads((BUILD / "compile_commands.json").read_text())
    flags = [(step["file"], set(step["command"].split())) for step in steps]
    assert len(flags) > 100
    assert [file for file, given in flags if not given >= HARDENING] == []


def exists(name):
    file, _, test = name.partition("::")
    if unit := re.fullmatch(r"unit/(\w+)", file):
        path = ROOT / f"tests/unit/test_{unit[1]}.c"
        mark = rf"(cmocka_unit_test|IN_DIRECTORY)\({test}\)"
    else:
        path, mark = ROOT / f"tests/e2e/test_{file}.py", rf"\ndef test_{test}\("
    return path.exists() and re.search(mark, path.read_text())


def test_each_promise_names_tests_that_exist():
    page = (ROOT / "docs/security.md").read_text()
    rows = re.findall(r"^\| (?!Promise )(.*) \| .* \| (.*) \|$", page, re.MULTILINE)
    assert len(rows) == page.count("\n| ") - page.count("\n| Promise ") > 0
    for promise, tests in rows:
        names = [name.strip("`") for name in tests.split(", ")]
        assert [name for name in names if not exists(name)] == [], promise
