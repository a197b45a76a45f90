"""The code interpreter, by its own routes. Python runs without IPython unless a test is heavy."""

import base64
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import eventually

PLAIN = {"BOTHY_IPYTHON": "0"}


@pytest.fixture(scope="module")
def lab(server):
    made = server.create(env={**PLAIN, "KEPT": "yes"})
    yield made
    made.delete()


def run(box, code, language=None, **fields):
    return box.post("/code", code=code, language=language, **fields)


def value(box, code, language=None, **fields):
    done = run(box, code, language, **fields)
    assert done["error"] is None, done
    return next((each["text"] for each in done["results"] if each["is_main_result"]), None)


def exists(box, path):
    return box.exec("test", "-e", path).code == 0


PYTHON = [
    (["x = 20", "x + 22"], "42", ""),
    (["'it' + \"'s\""], "it's", ""),
    (["None"], None, ""),
    (["1;"], None, ""),
    ([""], None, ""),
    (["print('é€😀', end='')"], None, "é€😀"),
    (["import asyncio\nawait asyncio.sleep(0, 7)"], "7", ""),
    (["import asyncio\nasyncio.run(asyncio.sleep(0, 8))"], "8", ""),
    (["print(1)\nif True:\n    !echo $KEPT\nprint('''\n!no''')"], None, "1\nyes\n\n!no\n"),
    (["import os\nos.system('echo child; cat')"], "0", "child\n"),
    (["import pickle\nclass A: pass", "type(pickle.loads(pickle.dumps(A()))).__name__"], "A", ""),
    (["def f(a: int): pass\nf.__annotations__['a'] is int"], "True", ""),
]
JAVASCRIPT = [
    (["const a = 1", "const a = 2", "let a = a + 1", "a"], "3", ""),
    (["let b = 1", "let b", "typeof b"], "undefined", ""),
    (["class C {}", "class C { static n = 4 }", "function C2() { return C.n }", "C2()"], "4", ""),
    (["const w = await new Promise((r) => setTimeout(r, 1, 5))", "w"], "5", ""),
    (["Promise.resolve({ a: [1] })"], "{ a: [ 1 ] }", ""),
    (["{ a: 1, b: 2 }"], "{ a: 1, b: 2 }", ""),
    (
        ["import p, { sep as s } from 'node:path'\nimport * as o from 'os'", "p.sep + s + o.EOL"],
        "//\n",
        "",
    ),
    (["(await import('node:path')).sep"], "/", ""),
    (["fs.writeFileSync('m.mjs', 'export default 6')", "import six from './m.mjs'; six"], "6", ""),
    (["const crypto = require('crypto')", "typeof crypto.createHash"], "function", ""),
    (["void require('child_process').execSync('echo $KEPT', { stdio: 'inherit' })"], None, "yes\n"),
    (["console.log('é€😀')"], None, "é€😀\n"),
]
TYPESCRIPT = [
    (
        ["interface P { n: number }\nconst p: P = { n: 1 }", "enum E { A = 2 }", "p.n + E.A"],
        "3",
        "",
    ),
    (
        ["import { sep, type ParsedPath } from 'path'", "await Promise.resolve<string>(sep)"],
        "/",
        "",
    ),
]
BASH = [
    (["x=4; declare -A m=([a]=b); f() { echo $x${m[a]}; }; cd /tmp", "f; pwd"], None, "4b\n/tmp\n"),
    (["cat; exec 3>/dev/null 7>&3; printf %s $KEPT; break", "echo on"], None, "on\n"),
]
CELLS = {"python": PYTHON, "js": JAVASCRIPT, "ts": TYPESCRIPT, "bash": BASH}


def check_cells(box, language, cells, text, stdout):
    *earlier, last = cells
    for code in earlier:
        value(box, code, language)
    done = run(box, last, language)
    assert (done["error"], done["stdout"], done["stderr"]) == (None, stdout, "")
    assert [each["text"] for each in done["results"]] == ([] if text is None else [text])


@pytest.mark.parametrize(("language", "case"), [(k, c) for k in CELLS for c in CELLS[k]])
def test_cells(lab, language, case):
    check_cells(lab, language, *case)


@pytest.mark.parametrize(
    ("language", "code", "name", "message", "trace"),
    [
        ("python", "def f():\n    raise ValueError('no')\nf()", "ValueError", "no", "line 2, in f"),
        ("python", "1 +", "SyntaxError", "invalid syntax", "1 +"),
        ("python", "raise SystemExit(3)", "SystemExit", "3", "SystemExit: 3"),
        ("python", "raise OSError('\\ud800')", "OSError", "\\ud800", "OSError"),
        ("js", "\nawait 1; null.x", "TypeError", "Cannot read", ":2:"),
        ("js", "throw 'text'", "Error", "text", "text"),
        ("js", "setTimeout(() => x.y.z); await new Promise(() => {})", "ReferenceError", "x", "x"),
        ("js", "1 +", "SyntaxError", "Unexpected", "Unexpected"),
        ("ts", "const a: = 1", "SyntaxError", "Unexpected", "Unexpected"),
        ("bash", "(exit 3)", "ExitStatus", "3", ""),
        ("bash", "if then", "ExitStatus", "2", ""),
    ],
)
def test_errors_keep_the_context(lab, language, code, name, message, trace):
    done = run(lab, code, language)
    error = done["error"]
    assert error["name"] == name
    assert error["value"].startswith(message)
    assert trace in error["traceback"]
    assert "<kernel>" not in error["traceback"]
    assert run(lab, "", language)["execution_count"] == done["execution_count"] + 1


def test_rich_values(lab):
    code = """
class R:
    def __repr__(self): return 'r'
    def _repr_html_(self): return '<b>r</b>'
    def _repr_png_(self): return bytes(3_000_000)
    def _repr_mimebundle_(self, **_): return {'x/y': 1}
display(R())
{'a': [1, float('nan')]}"""
    png = base64.b64encode(bytes(3_000_000)).decode()
    assert run(lab, code)["results"] == [
        {"is_main_result": False, "text": "r", "html": "<b>r</b>", "png": png, "extra": {"x/y": 1}},
        {"is_main_result": True, "text": "{'a': [1, nan]}", "json": {"a": [1, None]}},
    ]
    assert run(lab, "display({ 'text/html': 'é' }, { raw: true }); [1]", "js")["results"] == [
        {"is_main_result": False, "html": "é"},
        {"is_main_result": True, "text": "[ 1 ]", "json": [1]},
    ]


def test_no_output_is_taken_for_a_record(lab):
    pieces = [b"\x1e", b"\n", b".1", b"]", b"\0", b"\xff", "€".encode(), b"a" * 26, b"x" * 5000]
    for seed in range(10):
        data = b"".join(random.Random(seed).choices(pieces, k=300))
        lab.write("noise", data)
        done = run(lab, "cat /workspace/noise; cat /workspace/noise >&2", "bash")
        assert done["stdout"] == done["stderr"] == data.decode(errors="replace")


def test_output_is_whole_up_to_its_limit(lab):
    done = run(lab, "print('x' * (17 << 20)); 5")
    assert done["stdout"] == "x" * (16 << 20)
    assert done["results"][0]["text"] == "5"
    assert done["stderr"] == "\n[output past 16 MiB is left out]\n"


SHOW_A = {
    "python": "import os; print(os.environ['KEPT'], os.environ.get('A', '-'))",
    "js": "console.log(process.env.KEPT, process.env.A ?? '-')",
    "bash": "sh -c 'echo $KEPT ${A--}'",
}


@pytest.mark.parametrize("language", SHOW_A)
def test_variables_last_one_execution(lab, language):
    env = {"KEPT": "no", "A": "'$b=c"}
    assert run(lab, SHOW_A[language], language, env=env)["stdout"] == "no '$b=c\n"
    assert run(lab, SHOW_A[language], language)["stdout"] == "yes -\n"


@pytest.mark.parametrize(
    ("language", "keep", "hang", "show"),
    [
        ("python", "k = 1", "while True: pass", "print(k)"),
        ("python", "k = 1; import asyncio", "await asyncio.sleep(60)", "print(k)"),
        ("js", "let k = 1", "for (;;) console.log(0)", "console.log(k)"),
        ("js", "let k = 1", "await new Promise(() => {})", "console.log(k)"),
        ("js", "let k = 1", "await new Promise((r) => setTimeout(r)); for (;;);", "console.log(k)"),
        ("bash", "k=1", "sleep 60; k=2", "echo $k"),
        ("bash", "k=1; g() { while :; do :; done; }", "while :; do g; k=2; done", "echo $k"),
    ],
)
def test_a_timeout_keeps_the_context(lab, language, keep, hang, show):
    value(lab, keep, language)
    error = run(lab, hang, language, timeout_ms=300)["error"]
    assert error["name"] == "ExecutionTimeout"
    assert error["value"] == "the code was interrupted after 300 ms"
    after = run(lab, show, language)
    assert (after["stdout"], after["stderr"], after["error"]) == ("1\n", "", None)


def test_a_stream_is_live_and_closing_it_interrupts(lab):
    body = {"code": "import time\nk = 9\nprint('a', 'b')\ntime.sleep(600)", "stream": True}
    with lab.server.stream("POST", f"{lab.path}/code", body) as response:
        data = (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
        assert next(data)["context"] == "default-python"
        assert next(data) == {"type": "stdout", "text": "a b\n"}
    assert value(lab, "k") == "9"


@pytest.mark.concurrent
def test_executions_queue(lab):
    value(lab, "n = 0")
    with ThreadPoolExecutor(8) as pool:
        got = pool.map(lambda i: run(lab, f"n += 1; print({i}); n"), range(24))
        got = [(each["stdout"], int(each["results"][0]["text"])) for each in got]
    assert [text for text, _ in got] == [f"{i}\n" for i in range(24)]
    assert sorted(n for _, n in got) == list(range(1, 25))


@pytest.mark.parametrize("first", ["", "sleep 600 &"])
def test_a_dead_kernel_is_reported_and_restarted(lab, first):
    done = run(lab, f"{first} k=1; echo last; exit 7", "bash")
    assert done["stdout"] == "last\n"
    assert done["error"] == {
        "name": "DeadKernel",
        "value": "the kernel exited with code 7: variables are lost",
        "traceback": "",
    }
    after = run(lab, "echo ${k-none}", "bash")
    assert (after["stdout"], after["stderr"], after["execution_count"]) == ("none\n", "", 1)


def test_a_kernel_that_dies_of_an_interrupt_is_restarted(lab):
    value(lab, "", "bash")
    error = run(lab, "trap 'exit 9' INT; sleep 600", "bash", timeout_ms=1500)["error"]
    assert error["name"] == "ExecutionTimeout"
    assert error["value"].endswith("variables are lost")
    assert run(lab, "process.exit(0)", "js")["stderr"] == ""
    assert run(lab, "", "bash")["execution_count"] == 1


def test_contexts(sandbox):
    made = sandbox.post("/code/contexts", language="bash", cwd=".")
    assert made == {"id": made["id"], "language": "bash", "cwd": "/workspace"}
    path, mine = f"/code/contexts/{made['id']}", {"context": made["id"]}
    listed = sandbox.server.get(f"{sandbox.path}/code/contexts")["contexts"]
    assert [each["id"] for each in listed] == [made["id"], "default-python", "default-javascript"]
    run(sandbox, "k=1; cd /", **mine)
    assert run(sandbox, "echo $k", "bash")["stdout"] == "\n"
    sandbox.post(f"{path}/restart")
    assert run(sandbox, "echo $k; pwd", **mine)["stdout"] == "\n/workspace\n"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, sandbox, "touch began; sleep 600", **mine)
        eventually(lambda: exists(sandbox, "began"))
        assert sandbox.request("DELETE", path).status == 200
        assert running.result()["error"]["name"] == "DeadKernel"
    assert sandbox.request("DELETE", path).status == 404
    assert sandbox.request("POST", "/code", {"code": "", **mine}).status == 404
    made = [sandbox.request("POST", "/code/contexts", {"language": "bash"}) for _ in range(32)]
    assert [each.status for each in made] == [200] * 31 + [409]


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("/code", {}, 400, "code is required"),
        ("/code", {"code": "", "language": "r"}, 400, "language must be"),
        ("/code", {"code": "", "language": "js", "context": "a"}, 400, "not both"),
        ("/code", {"code": "", "env": {"a b": ""}}, 400, "variable's name"),
        ("/code", {"code": "", "context": "default-r", "stream": True}, 404, "no context"),
        ("/code/contexts", {"cwd": "missing"}, 400, "cannot enter"),
        ("/code/contexts", {"user": "nobody-at-all"}, 400, "no user"),
    ],
)
def test_refusals(lab, route, body, status, words):
    response = lab.request("POST", route, body)
    assert response.status == status
    assert words in response.json()["error"]


def test_an_image_without_the_language_says_so(server):
    box = server.create(env={"PATH": "/nowhere"})
    response = box.request("POST", "/code", {"code": "1", "language": "js"})
    box.delete()
    assert response.status == 409
    assert "node: not found" in response.json()["error"]


def test_contexts_outlive_the_server_and_a_pause_but_not_sleep(start_server):
    server = start_server()
    box = server.create(env=PLAIN)
    with ThreadPoolExecutor() as pool:
        cut = pool.submit(run, box, "k = 3\n!touch began\nwhile True: pass")
        eventually(lambda: exists(box, "began"))
        server.kill()
        assert cut.exception()
    server.start()
    box.post("/pause")
    assert value(box, "k") == "3"
    assert box.request("POST", "/sleep").status == 409
    box.post("/sleep", force=True)
    after = run(box, "k")
    assert after["error"]["name"] == "NameError"
    assert "variables are lost" in after["stderr"]


CHARTS = """
import datetime, matplotlib.pyplot as plt
_, (a, b, c, d, e) = plt.subplots(5)
a.plot([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)], [3, 4], label='l')
a.set(title='T', ylabel='Mass (kg)')
b.scatter([1], [2])
c.bar(['p', 'q'], [5, 6], label='g')
d.pie([1, 3], labels=['u', 'v'])
e.boxplot([[1, 2, 3, 4, 50]])
plt.show()"""


def check_figures(box):
    (figure,) = run(box, CHARTS)["results"]
    assert base64.b64decode(figure["png"]).startswith(b"\x89PNG")
    assert not figure["is_main_result"]
    line, scatter, bar, pie, spread = charts = figure["chart"]["elements"]
    assert [each["type"] for each in charts] == ["line", "scatter", "bar", "pie", "box_and_whisker"]
    assert (line["title"], line["y_unit"], line["x_scale"]) == ("T", "kg", "datetime")
    assert line["elements"][0]["points"][1] == ["2020-01-02T00:00:00", 4]
    assert scatter["elements"] == [{"label": "Group 0", "points": [[1, 2]]}]
    assert bar["elements"][1] == {"label": "q", "group": "g", "value": 6}
    assert pie["elements"][0] == {"label": "u", "angle": 90, "radius": 1}
    assert list(spread["elements"][0].values()) == ["1", 1, 2, 3, 4, 4, [50]]
    for code in ("plt.plot([1, 2]);", "f = plt.figure(); f.gca(); f"):
        assert ["png" in each for each in run(box, code)["results"]] == [True]


@pytest.mark.heavy
def test_ipython_pandas_and_matplotlib(sandbox):
    assert value(sandbox, "%matplotlib inline\nwho = !echo me\n!true\nwho[0]") == "me"
    for case in PYTHON:
        check_cells(sandbox, "python", case[0], case[1], case[2].replace("yes", ""))
    error = run(sandbox, "1 / 0")["error"]
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error["traceback"]
    assert "\x1b" not in error["traceback"]
    assert run(sandbox, "1 +")["error"]["name"] == "SyntaxError"
    assert run(sandbox, "while True: pass", timeout_ms=200)["error"]["name"] == "ExecutionTimeout"
    code = "import pandas as pd\ndisplay(1)\npd.DataFrame({'a': [1, 2], 'b': [0.5, None]})"
    shown, frame = run(sandbox, code)["results"]
    assert shown == {"is_main_result": False, "text": "1"}
    assert frame["data"] == {"a": [1, 2], "b": [0.5, None]}
    assert "<table" in frame["html"]
    assert "NaN" in frame["text"]
    check_figures(sandbox)


@pytest.mark.heavy
def test_matplotlib_without_ipython(lab):
    code = "import matplotlib.pyplot as plt\nplt.barh(['p'], [5]);"
    (figure,) = run(lab, code)["results"]
    assert figure["chart"]["elements"] == [{"label": "p", "group": "Group 0", "value": 5}]
    assert base64.b64decode(figure["png"]).startswith(b"\x89PNG")
