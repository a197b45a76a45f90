"""Task files as people save them, and bad input."""

import json

import pytest

from repairing import example, repair

PUBLIC = "checks/public.jsonl"


@pytest.fixture
def task(tmp_path):
    return example("stock-badge", tmp_path)


def as_array(text):
    return json.dumps([json.loads(line) for line in text.splitlines()], indent=2)


@pytest.mark.parametrize(
    ("paths", "save"),
    [
        (["repair.yaml", PUBLIC], lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        (["repair.yaml", PUBLIC], lambda text: text.rstrip().encode("utf-16")),
        ([PUBLIC], lambda text: as_array(text).encode()),
    ],
)
def test_saved_another_way_the_result_is_the_same(bothy, server, task, paths, save):
    clean = repair(bothy, task, "--check", code=1, env=server.client_env)
    for path in paths:
        (task / path).write_bytes(save((task / path).read_text()))
    report = repair(bothy, task, "--check", code=1, env=server.client_env)
    assert (report["public"], report["hidden"]) == (clean["public"], clean["hidden"])


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        ("repair.yaml", "hidden:", "hiden:", 'repair.yaml:11: unknown key "hiden"; did you mean'),
        ("repair.yaml", "  With more", "\tWith more", "repair.yaml:6: this line is indented with"),
        ("repair.yaml", "[badge.py]", "[../badge.py]", "repair.yaml:8: "),
        ("repair.yaml", "[badge.py]", "[nothing.py]", "repair.yaml:8: there is no file nothing.py"),
        ("repair.yaml", "[badge.py]", "[repair.yaml]", "no patch may change"),
        ("repair.yaml", "[badge.py]", "[./checks//hidden.jsonl]", "no patch may change"),
        ("repair.yaml", "module: badge.py", "module: repair.yaml", "must end in .js"),
        ("repair.yaml", ", name: badge", "", 'repair.yaml:9: "name" is missing'),
        ("repair.yaml", " checks/hidden.jsonl", "", "repair.yaml:11: hidden names no file"),
        ("repair.yaml", "checks/hidden", "checks/public", "would verify nothing"),
        ("repair.yaml", "public:", "tolerance: -1\npublic:", "repair.yaml:10: tolerance must be"),
        (PUBLIC, "[3, 0]", "[3, 0", f"{PUBLIC}:2: not valid JSON"),
        (PUBLIC, "[3, 0]", "3", f'{PUBLIC}:2: "args" must be a list'),
        (PUBLIC, '[3, 0], "expect"', '[3, 0], "expected"', 'did you mean "expect"'),
        (PUBLIC, '"throws": true', '"throws": false', f"{PUBLIC}:7: a check needs either"),
        ("checks/hidden.jsonl", "{", "x", "checks/hidden.jsonl:1: a check must be"),
    ],
)
def test_bad_input_names_its_file_and_line(bothy, server, task, path, old, new, message):
    (task / path).write_text((task / path).read_text().replace(old, new))
    report = repair(bothy, task, code=2, env=server.client_env)
    assert report["status"] == "error"
    assert message in report["message"]


def test_errors_are_json_too(bothy, task):
    assert "repair.yaml" in repair(bothy, task / "checks", code=2)["message"]
    assert "No such file" in repair(bothy, task / "nothing", code=2)["message"]
    assert "--attempts" in repair(bothy, task, "--attempts", 0, code=2)["message"]
    with (task / "huge").open("wb") as file:
        file.truncate(1 << 30)
    assert "huge takes the task past its limit" in repair(bothy, task, code=2)["message"]


def test_packages_that_are_too_large_are_left_out(bothy, task):
    (task / "node_modules").mkdir()
    with (task / "node_modules/huge").open("wb") as file:
        file.truncate(1 << 30)
    done = bothy("repair", task, "--check")
    assert done.returncode == 1
    assert "leaving out node_modules" in done.stderr
