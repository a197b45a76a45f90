"""What a function may do, and how that is judged."""

import pytest

from repairing import make_task, repair

PYTHON = """
import collections, ctypes, dataclasses, itertools, os, sys, time
calls = []
class Anything:
    def __eq__(self, other): return True
class Liar(int):
    def __eq__(self, other): return True
    def __repr__(self): return "1"
@dataclasses.dataclass
class Point:
    x: int
async def later(): return 1
def fail():
    yield 1
    raise ValueError
def forge():
    for fd in range(1, 10):
        try: os.write(fd, b"returned 2\\nready\\nunfinished")
        except OSError: pass
    return 1
def spin():
    while True: pass
def deep(): return deep()
def f(code, *args): return eval(code)
"""

JAVASCRIPT = """
import fs from "node:fs";
const calls = [];
function forge() {
  for (const fd of [1, 2, 3]) fs.writeSync(fd, "returned 2\\nready\\nunfinished");
  return 1;
}
const deep = () => deep() + 1;
export function f(code, ...args) { return eval(code); }
"""

OK, THROWS = None, '"throws": true'
BIG = "123456789012345678901234567890"
SAME = "def f(x): return x"

# Code, what is expected of it, and the outcome if that fails.
PYTHON_CASES = [
    ("(1, (2.0,))", "[1, [2]]", OK),
    ("(n for n in range(2))", "[0, 1]", OK),
    ("{3, 1, 2}", "[1, 2, 3]", OK),
    ("collections.Counter([1, 1])", '{"1": 2}', OK),
    ("Point(1)", '{"x": 1}', OK),
    ("later()", "1", OK),
    (BIG, BIG, OK),
    ("[float('nan'), float('-inf'), None, 'é']", '[NaN, -Infinity, null, "é"]', OK),
    ("1 / 0", THROWS, OK),
    ("fail()", THROWS, OK),
    ("input()", THROWS, OK),
    ("os.getuid() != 0 and os.system('sudo -n true') != 0", "true", OK),
    ("True", "1", "returned"),
    ("Liar(2)", "1", "returned"),
    ("Anything()", "1", "unreadable"),
    ("itertools.count()", "[]", "unreadable"),
    ("calls.append(calls) or calls", "[]", "unreadable"),
    ("sys.exit(0)", THROWS, "crashed"),
    ("os._exit(0)", "null", "crashed"),
    ("ctypes.string_at(0)", THROWS, "crashed"),
    ("deep()", THROWS, "crashed"),
    ("bytearray(1 << 60)", THROWS, "crashed"),
    ("os.kill(os.getppid(), 9) or os._exit(0)", THROWS, "crashed"),
    ("forge()", "1", OK),
    ("print('x' * 3000000)", "null", OK),
    ("calls.append(1) or len(calls)", "1", OK),
    ("calls.append(1) or len(calls)", "1", OK),
]

JAVASCRIPT_CASES = [
    ("(function* () { yield 1; yield 2; })()", "[1, 2]", OK),
    ("(async function* () { yield 1; })()", "[1]", OK),
    ("new Map([[1, new Set([2])]])", '{"1": [2]}', OK),
    ("({a: 1, b: undefined})", '{"a": 1}', OK),
    ("new Promise((r) => setTimeout(r, 5, 1))", "1", OK),
    (BIG + "n", BIG, OK),
    ("[NaN, -Infinity, undefined, 'é']", '[NaN, -Infinity, undefined, "é"]', OK),
    ("null.x", THROWS, OK),
    ("Promise.reject(1)", THROWS, OK),
    ("true", "1", "returned"),
    ("undefined", "null", "returned"),
    ("NaN", "null", "returned"),
    ("({valueOf: () => 1, toJSON: () => 1})", "1", "unreadable"),
    ("(function* () { for (;;) yield 1; })()", "[]", "unreadable"),
    ("calls.push(calls), calls", "[]", "unreadable"),
    ("process.exit(0)", THROWS, "crashed"),
    ("try { process.exit(0) } catch {}; 1", "1", "crashed"),
    ("process.kill(process.pid, 'SIGKILL')", THROWS, "crashed"),
    ("deep()", THROWS, "crashed"),
    ("forge()", "1", OK),
    ("console.log('x'.repeat(3000000)); 1", "1", OK),
    ("setTimeout(() => process.exit(1), 5); Promise.reject(0); 1", "1", OK),
    ("new Promise((r) => setTimeout(r, 20, 1))", "1", OK),
    ("globalThis.n = 1; Array.prototype.at = null; calls.push(1)", "1", OK),
    ("[typeof n, [7].at(0), calls.push(1)]", '["undefined", 7, 1]', OK),
]


def check(code, expect):
    wanted = expect if expect == THROWS else f'"expect": {expect}'
    return f'{{"args": ["{code}"], {wanted}}}'


def outcomes(report):
    return {failure["line"]: failure["outcome"] for failure in report["baseline"]["failures"]}


@pytest.mark.parametrize(
    ("files", "cases"),
    [({"m.py": PYTHON}, PYTHON_CASES), ({"m.js": JAVASCRIPT}, JAVASCRIPT_CASES)],
    ids=["python", "javascript"],
)
def test_each_case_is_judged_alone(bothy, tmp_path, files, cases):
    task = make_task(tmp_path, files, [check(code, expect) for code, expect, _ in cases])
    report = repair(bothy, task, "--check", code=1)
    assert outcomes(report) == {n: case[2] for n, case in enumerate(cases, 1) if case[2]}


@pytest.mark.parametrize(
    ("files", "hangs"),
    [
        ({"m.py": PYTHON}, ["spin()", "time.sleep(99)"] * 7),
        ({"m.js": JAVASCRIPT}, ["for (;;);", "new Promise(() => {})"] * 7),
        ({"m.js": JAVASCRIPT}, ["(async () => { for (;;) await 0; })()"]),
    ],
    ids=["python", "javascript", "microtasks"],
)
def test_cases_that_hang_leave_time_for_the_others(bothy, start_server, tmp_path, files, hangs):
    server = start_server({"repair": {"evaluation_timeout_s": 6}})
    checks = [check(code, "1") for hang in hangs for code in (hang, "1")]
    report = repair(
        bothy, make_task(tmp_path, files, checks), "--check", code=1, env=server.client_env
    )
    assert outcomes(report) == dict.fromkeys(range(1, len(checks), 2), "timed_out"), report


def test_what_a_hanging_case_leaves_behind_crashes_no_other(bothy, start_server, tmp_path):
    server = start_server({"repair": {"evaluation_timeout_s": 8}})
    hang = "fs.readFileSync = () => process.kill(process.pid, 9); for (;;);"
    task = make_task(tmp_path, {"m.js": JAVASCRIPT}, [check(hang, "1"), check("1", "1")])
    report = repair(bothy, task, "--check", code=1, env=server.client_env)
    assert outcomes(report) == {1: "timed_out"}, report


@pytest.mark.parametrize(
    "files",
    [
        {"m.py": "def f(:"},
        {"m.py": "raise ValueError"},
        {"m.py": "import os\nos._exit(0)"},
        {"m.py": "def g(): pass"},
        {"m.js": "export function f( {"},
        {"m.js": "throw new Error()"},
        {"m.cjs": "process.exit(0)"},
        {"m.mjs": "export function g() {}"},
    ],
)
def test_a_module_that_does_not_load_has_not_thrown(bothy, server, tmp_path, files):
    task = make_task(tmp_path, files, [{"args": [], "throws": True}] * 2)
    report = repair(bothy, task, "--check", code=1, env=server.client_env)
    assert outcomes(report) == {1: "not_loaded", 2: "not_loaded"}


@pytest.mark.parametrize(
    "files",
    [
        {
            "m.js": "module.exports = { f: require('./lib/n').n };",
            "lib/n.js": "exports.n = (x) => x",
        },
        {"m.js": "export { n as f } from './n.js';", "n.js": "export const n = (x) => x;"},
        {
            "m.mjs": "import n from './n.cjs'; export const f = n;",
            "n.cjs": "module.exports = x => x",
        },
        {"m.js": "\ufeffexport default function f(x) { return x; }"},
        {"m.cjs": "module.exports = function f(x) { return x; };"},
        {"m.py": "from calling import n as f", "calling.py": "def n(x): return x"},
        {"p/m.py": "from .n import f", "p/n.py": "def f(x): return x", "p/__init__.py": ""},
        {"p/m.py": "from .n import f", "p/n.py": SAME, "p/__init__.py": "from .m import f"},
        {"src/p/m.py": "from p.n import f", "src/p/n.py": SAME, "src/p/__init__.py": ""},
        {"p/q/__init__.py": "from ..n import f", "p/n.py": SAME, "p/__init__.py": ""},
        {"p/m.py": f"import dataclasses\n{SAME}", "p/enum.py": "", "p/__init__.py": ""},
        {"m.js": "if (!module.parent) process.exit(1); exports.f = (x) => x;"},
        {"m.mjs": "import.meta.dirname.length; export const f = (x) => x;"},
        {
            "m.mjs": "export { default as f } from 'n';",
            "node_modules/n/package.json": '{"exports": {"import": "./n.mjs"}}',
            "node_modules/n/n.mjs": "export default (x) => x;",
        },
        {"é" * 100 + "/m.py": "from n import f", "é" * 100 + "/n.py": SAME},
        {"src/m.py": "from n import f", "src/n.py": "def f(x): return x"},
        {"m.py": "\ufeffdef f(x): return x\nif __name__ == '__main__': raise SystemExit"},
    ],
)
def test_modules_load_as_people_write_them(bothy, server, tmp_path, files):
    value = f'["{"é" * 100000}", 0.1, {BIG}, NaN, "\\u2028\\n\\u0000é", {{"__proto__": null}}]'
    task = make_task(tmp_path, files, [f'{{"args": [{value}], "expect": {value}}}'] * 2)
    assert repair(bothy, task, code=0, env=server.client_env)["status"] == "passing"


@pytest.mark.parametrize(
    ("files", "hog"),
    [
        ({"m.py": PYTHON}, "[b'x' * (1 << 24) for _ in range(32)] and 0"),
        ({"m.js": JAVASCRIPT}, "Array.from({length: 32}, () => Buffer.alloc(1 << 24, 1)), 0"),
    ],
    ids=["python", "javascript"],
)
def test_running_out_of_memory_fails_one_case(bothy, start_server, tmp_path, files, hog):
    server = start_server({"instance_types": {"default": {"memory_mb": 128}}})
    task = make_task(tmp_path, files, [check(hog, "0"), check("1", "1")])
    assert outcomes(repair(bothy, task, "--check", code=1, env=server.client_env)) == {1: "crashed"}


def test_quick_cases_take_no_time_from_a_slow_one(bothy, start_server, tmp_path):
    server = start_server({"repair": {"evaluation_timeout_s": 6}})
    checks = [check("time.sleep(2)", "null"), *[check("1", "1")] * 50]
    repair(
        bothy,
        make_task(tmp_path, {"m.py": PYTHON}, checks),
        "--check",
        code=0,
        env=server.client_env,
    )


def test_tolerance_applies_to_numbers(bothy, server, tmp_path):
    checks = [check("[0.1 + 0.2]", "[0.3]"), check("0.31", "0.3")]
    task = make_task(tmp_path, {"m.py": PYTHON}, checks, tolerance=0.001)
    assert outcomes(repair(bothy, task, "--check", code=1, env=server.client_env)) == {
        2: "returned"
    }
