"""Apps built from a description, by a scripted model, with real checks."""

import contextlib
import json

import pytest
from playwright.sync_api import expect

import agenting
import registries
from apping import visit
from harness import Server, eventually, slow
from scripted import Gate, Reply, Scripted, call

SETTINGS = {
    "agents": {"capacity_wait_s": 0},
    "instance_types": {"tiny": {"memory_mb": 64}},
    "tenants": {"cramped": {"max_instances": 1}},
}

STORE = """
import json, pathlib
FILE = pathlib.Path("data/notes.json")
def load():
    return json.loads(FILE.read_text()) if FILE.exists() else []
def add(text):
    FILE.parent.mkdir(exist_ok=True)
    FILE.write_text(json.dumps([*load(), text]))
"""
API = """
import store
def add(request):
    store.add(request.body["text"])
    return 201, store.load()
ROUTES = {"GET /api/notes": lambda request: (200, store.load()), "POST /api/notes": add}
"""
NODE_STORE = "export const notes = [];"
NODE_API = """
import { notes } from "./store.js";
export const routes = {
  "GET /api/notes": () => [200, notes],
  "POST /api/notes": ({ body }) => [201, notes.push(body.text) && notes],
};
"""
VIEW = """
export function show(notes) {
  document.querySelector("#greeting").textContent = `${notes.length} notes: ${notes.join()}`;
}
"""
MAIN = """
import { show } from "./view.js";
const button = Object.assign(document.createElement("button"), { textContent: "Add" });
document.body.append(button);
button.onclick = async () => {
  const response = await fetch("/api/notes", { method: "POST", body: '{"text": "milk"}' });
  show(await response.json());
};
show(await (await fetch("/api/notes")).json());
"""
BAD_CLICK = MAIN.replace("await response.json()", "(await response.json()).notes")
REQUESTS = [
    {"method": "POST", "path": "/api/notes", "body": {"text": "trial"}, "status": 201},
    {"path": "/api/notes"},
]
CLICK = {
    "path": "/",
    "script": """
        let button;
        while (!(button = document.querySelector("button"))) await fetch("/api/notes");
        button.click()""",
}


def write(path, content):
    return call("write", path=path, content=content)


def checks(**lists):
    text = json.dumps({"requests": REQUESTS, **lists}, indent=1)
    return write("checks.json", "\ufeff" + text.replace("\n", "\r\n"))  # as Notepad saves it


PLAN = [write("PLAN.md", "Notes."), "Planned."]
SERVER_SIDE = [[write("store.py", STORE), write("api.py", API), checks()], "The API works."]


def pages(main=MAIN, *more, under="static"):
    return [[write(f"{under}/view.js", VIEW), write(f"{under}/main.js", main), *more], "All done."]


NOTES = [*PLAN, *SERVER_SIDE, *pages()]


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@pytest.fixture(scope="module")
def server(models):
    with contextlib.closing(Server(SETTINGS, models.env)) as made:
        yield made.start()


def build(server, script, **fields):
    fields = {"description": "A list of notes", "starter": "python", "browser": False, **fields}
    return agenting.start(server, "/v1/builds", model=script.model, **fields)


def complaints(script):
    """What the model was told of errors, in order."""
    prompts = [message.text for message in script.seen[-1].of("user")]
    return [prompt for prompt in prompts if "\n1. [" in prompt]


def deploy(agent, name):
    return agent.server.request("POST", f"/v1/builds/{agent.id}/deploy", {"name": name})


@pytest.mark.heavy
@slow
def test_a_vite_app_recovers_from_build_server_and_browser_errors(server, models, world, page):
    script = models.script(
        *PLAN,
        [write("store.js", NODE_STORE), write("api.js", NODE_API.replace("push", "add")), checks()],
        "The API works.",
        write("api.js", NODE_API),
        "Fixed.",
        *pages(BAD_CLICK.replace("view.js", "veiw.js"), checks(pages=[CLICK]), under="src"),
        write("src/main.js", BAD_CLICK),
        "Fixed.",
        write("src/main.js", MAIN),
        "Fixed.",
    )
    with (
        world.http(registries.npm_registry(installed=["vite"]), "npm.example.test") as registry,
        build(
            server,
            script,
            starter=None,
            browser=None,
            sandbox={"env": {"npm_config_registry": registry.url}},
        ) as agent,
    ):
        outcome = agent.outcome()
        assert outcome["status"] == "completed", outcome
        result = outcome["result"]
        api, bundle, click = complaints(script)
        assert "POST /api/notes answered 500" in api
        assert "notes.add is not a function" in api
        assert "/workspace/api.js:5" in api
        assert "[build]" in bundle
        assert "veiw.js" in bundle
        assert "[browser] On /: uncaught TypeError: Cannot read properties of undefined" in click
        assert (result["health"], result["fixes"], result["errors"]) == ("healthy", 3, [])
        assert "/ shows in Chromium and runs its script with no error" in result["checked"]
        changed = {"PLAN.md", "api.js", "checks.json", "src/main.js", "src/view.js", "store.js"}
        assert {change["path"] for change in result["changes"]} == changed

        for url in result["preview_url"], deploy(agent, "vite-notes").json()["url"]:
            page.goto(url)
            page.get_by_text("0 notes").wait_for()
            page.get_by_role("button").click()
            expect(page.locator("#greeting")).to_have_text("1 notes: milk")
    assert server.request("DELETE", "/v1/deploys/vite-notes").status == 204


@pytest.mark.heavy
def test_what_a_browser_counts_as_an_error(server, models):
    sites = {
        "blank": "<body></body>",
        "logs": "hi<script>alert(1); console.error('half \\ud83d', 7); console.warn('x')</script>",
        "lacks": "hi<img src=/lost.png>",
        "late": "hi<script>fetch('/api/notes').then(() => { throw RangeError('late') })</script>",
        "refused": "hi<script>fetch('/api/notes', {method: 'POST', body: '{'})</script>",
    }
    listed = [{"path": f"/{name}.html"} for name in sites]
    listed.append({"path": "/refused.html", "script": "throw new Error('not as planned')"})
    leave = "location = '/refused.html';"
    listed.append({"path": "/refused.html?last", "script": leave})
    listed.append({"path": "/refused.html?early", "script": leave + "await new Promise(() => {})"})
    files = [write(f"static/{name}.html", text) for name, text in sites.items()]
    script = models.script(*PLAN, *SERVER_SIDE, *pages(MAIN, *files, checks(pages=listed)))
    with build(server, script, browser=True, fixes=0) as agent:
        result = agent.outcome()["result"]
    expected = [
        "On /blank.html: the page is blank",
        "On /logs.html: console.error: half ",
        "On /lacks.html: http://localhost:8000/lost.png: Failed to load",
        "On /late.html: uncaught RangeError: late",
        "On /refused.html: uncaught Error: not as planned",
        "On /refused.html?early: the page was left before its script ended",
    ]
    found = [error["message"] for error in result["errors"]]
    assert len(found) == len(expected), result
    assert all(map(str.startswith, found, expected)), found
    assert "/refused.html shows in Chromium with no error" in result["checked"]


@pytest.mark.heavy
def test_a_visitors_error_is_fixed_while_the_build_watches(server, models, page):
    script = models.script(
        *PLAN, *SERVER_SIDE, *pages(BAD_CLICK), write("static/main.js", MAIN), "Fixed."
    )
    with build(server, script, watch_s=3600) as agent:
        first = agent.until("stage_started", lambda data: data["stage"] == "watch")
        page.goto(server.get(f"/v1/builds/{agent.id}")["preview_url"])
        page.get_by_role("button").click()
        agent.until("stage_started", lambda data: data["stage"] == "watch", after=first.number)
        [told] = complaints(script)
        assert "[visitor] TypeError: Cannot read properties of undefined" in told
        assert "/view.js:3" in told
        page.reload()
        page.get_by_role("button").click()
        expect(page.locator("#greeting")).to_have_text("2 notes: milk,milk")
        assert server.get(f"/v1/builds/{agent.id}")["errors"] == []


def test_the_command_builds_fixes_changes_and_deploys(server, models, bothy, tmp_path):
    script = models.script(
        *PLAN,
        [write("store.py", STORE), write("api.py", API.replace('["text"]', '["txt"]')), checks()],
        "The API works.",
        write("api.py", API),
        "Fixed.",
        *pages(),
        "It was nothing.",
        write("static/about.html", "About"),
        "Added.",
    )

    def run(*args):
        done = bothy("build", *args, env=server.client_env)
        assert done.returncode == 0, done
        return done

    (tmp_path / "sketch.txt").write_text("a button on the left")
    flags = ["--starter", "python", "--no-browser", "--model", script.model, "--name", "notes"]
    made = run("A list of notes", *flags, "--attach", tmp_path / "sketch.txt")
    url = made.stdout.strip()
    assert "A list of notes" in script.seen[0].prompt
    assert "sketch.txt" in script.seen[0].prompt
    assert "server error: KeyError: 'txt'" in made.stderr
    assert "not checked: pages in a browser" in made.stderr
    assert 'api.py", line 4' in complaints(script)[0]
    assert visit(server, url, "/api/notes").json() == [], "a check's data reached the preview"

    host = {"Host": url.partition("://")[2]}
    server.request("POST", "/report-errors", b"Oops\nat /main.js:7", headers=host, key=None)
    assert "Oops" in run("show", "notes").stdout
    [error] = server.get(
        "/v1/sandbox/{sandbox}/apps/app/errors".format(**server.get("/v1/builds/notes"))
    )["errors"]
    assert (error["kind"], error["file"], error["line"]) == ("browser", "/main.js", 7)
    assert run("fix", "notes").stdout.strip() == url
    assert "[visitor] Oops" in script.seen[-1].prompt

    outcome = json.loads(run("send", "notes", "Add a page", "--deploy", "notes", "--json").stdout)
    assert "Oops" not in script.seen[-1].prompt
    assert "+About" in outcome["result"]["diff"]
    assert visit(server, outcome["deploy"]["url"], "/about.html").body == b"About"

    with agenting.Agent(server, "notes") as agent:
        agent.sandbox.write("static/about.html", "Never checked")
        live = run("deploy", "notes").stdout.strip()
        assert "notes" in run("ls").stdout
        stranger = server.tenant("stranger")
        assert stranger.request("GET", "/v1/builds/notes").status == 404
        assert deploy(agenting.Agent(stranger, "notes"), "stolen").status == 404
    assert visit(server, live, "/about.html").body == b"About"
    assert server.request("DELETE", "/v1/deploys/notes").status == 204


def test_the_models_word_counts_for_nothing(server, models):
    script = models.script(
        *PLAN,
        # As if in the same second as the version that was compiled.
        call("exec", command="echo 'def (' > new; touch -r api.py new; mv new api.py"),
        "It works.",
        write("api.py", "import missing"),
        "It is healthy.",
        [
            write("api.py", "ROUTES = {}"),
            write("checks.json", '{"requests": [{"path": "/", "status": 500}]}'),
        ],
        "All checks pass.",
        [*SERVER_SIDE[0], *pages()[0]],
        "Done.",
    )
    with build(server, script, fixes=2) as agent:
        outcome = agent.outcome()
        assert (outcome["status"], outcome["result"]["health"]) == ("failed", "unhealthy")
        assert "not healthy: checks.json: requests: item 1: status" in outcome["error"]
        syntax, start = complaints(script)
        assert "[build]" in syntax
        assert "SyntaxError" in syntax
        assert "has an error in its code" in start
        assert "No module named 'missing'" in start
        refused = deploy(agent, "never")
        assert (refused.status, refused.json()["code"]) == (409, "build_not_healthy")

        script.seen.clear()
        assert agent.say("Go on")["status"] == "completed"
        assert "checks.json: requests" in script.seen[0].prompt
        assert "write the pages" in script.seen[0].prompt


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ([], 1, "still the starter"),
        (["--fixes", "many"], 2, "whole number"),
        (["--env", "PYTHONHOME=/nowhere"], 3, "runtime fault: the untouched starter"),
    ],
)
def test_the_command_fails_with_the_cause(server, models, bothy, flags, status, cause):
    script = models.always("It is built.")
    flags = [*flags, "--starter=python", "--no-browser", "--model", script.model, "--name=idle"]
    with agenting.Agent(server, "idle"):
        done = bothy("build", "An app", *flags, env=server.client_env)
    assert (done.returncode, done.stdout) == (status, ""), done
    assert cause in done.stderr
    assert bool(script.seen) == (status == 1)


INSATIABLE_BROWSER = r"""#!/usr/bin/python3
import json, os
def send(**message):
    os.write(4, json.dumps(message).encode() + b"\0")
while data := os.read(3, 1 << 16):
    asked = json.loads(data[:-1])
    for number in range(10_001 if asked["method"] == "Page.navigate" else 0):
        send(method="Network.requestWillBeSent", params={"requestId": str(number)})
    send(id=asked["id"], result={"errorText": "net::ERR_FAILED"})
"""


@slow
def test_only_so_many_requests_of_a_page_are_remembered(server, models):
    script = models.script(*NOTES)
    with build(server, script, limits={"steps": 1}) as agent:
        agent.outcome()
        agent.sandbox.write("browser", INSATIABLE_BROWSER)
        placing = "install -D browser /usr/lib/chromium/chromium-headless-shell"
        assert agent.sandbox.sh(placing, user="root").code == 0
        changes = {"browser": True, "limits": None, "fixes": 0}
        assert agent.request("PATCH", "", changes).status == 200
        script.choose = lambda seen: [*SERVER_SIDE[0], *pages()[0]] if seen.step == 1 else "Done."
        errors = agent.say("Go on")["result"]["errors"]
    assert errors[0]["message"] == "On /: more than 10000 requests are under way"


def test_without_chromium_the_result_says_so(server, models, world):
    script = models.script(*NOTES)
    with build(server, script, limits={"steps": 1}) as agent:
        agent.outcome()
        removal = "rm -f /usr/lib/chromium/chromium* /usr/bin/chrom* /usr/bin/google-chrome"
        assert agent.sandbox.sh(removal, user="root").code == 0
        assert agent.request("PATCH", "", {"browser": True, "limits": None}).status == 200
        script.choose = lambda seen: [*SERVER_SIDE[0], *pages()[0]] if seen.step == 1 else "Done."
        result = agent.say("Go on")["result"]
    assert result["health"] == "healthy"
    assert "pages in a browser: the sandbox has no Chromium" in result["unchecked"]


@pytest.mark.heavy
@slow
def test_a_wrong_package_is_an_error_and_a_lost_registry_a_fault(server, models, world):
    script = models.script(
        *PLAN,
        [*SERVER_SIDE[0], write("requirements.txt", "handi")],
        "Done.",
        [write("requirements.txt", "handy"), write("api.py", "import handy" + API)],
        "Fixed.",
        write("requirements.txt", "other"),
        Reply("Done.", gate=(gate := Gate())),
    )
    with world.http(registries.python_index(), "pypi.example.test") as index:
        env = {"PIP_INDEX_URL": f"{index.url}/simple", "PIP_TRUSTED_HOST": "pypi.example.test"}
        agent = build(server, script, sandbox={"env": env})
        gate.wait()
    with agent:
        gate.open()
        result = agent.outcome()["result"]
    [told] = complaints(script)
    assert "No matching distribution found for handi" in told
    assert (result["fault"], len(script.seen)) == ("runtime", 8), result


def test_at_a_limit_the_app_is_still_judged(server, models):
    script = models.script(*PLAN, write("api.py", "ROUTES = {}"), "Never reached.")
    with build(server, script, limits={"steps": 3}) as agent:
        outcome = agent.outcome()
    assert (outcome["status"], outcome["result"]["health"]) == ("limit", "unhealthy")
    assert outcome["result"]["errors"][0]["message"] == "GET /api/hello answered 404"


@pytest.mark.parametrize(
    ("tenant", "fields", "fault", "cause"),
    [
        ("cramped", {}, "capacity", "try the app in"),
        ("any", {"starter": "vite", "sandbox": {"network": "none"}}, "runtime", "the registry"),
    ],
)
def test_a_fault_spends_no_model_call(server, models, tenant, fields, fault, cause):
    script = models.script(*NOTES)
    with build(server.tenant(tenant), script, **fields) as agent:
        outcome = agent.outcome()
    assert (outcome["status"], outcome["result"]["fault"]) == ("failed", fault), outcome
    assert cause in outcome["error"]
    assert script.seen == []


def test_an_app_that_runs_out_of_memory_is_not_fed_back(server, models):
    hog = write("api.py", "hoard = b'x' * (200 << 20)")
    script = models.script(*PLAN, hog, "Done.", [*SERVER_SIDE[0], *pages()[0]], "Slimmed.")
    with build(server, script, sandbox={"instance_type": "tiny"}) as agent:
        result = agent.outcome()["result"]
        assert (result["fault"], result["health"], len(script.seen)) == ("capacity", "unknown", 4)
        assert agent.say("Use less memory")["status"] == "completed"


def test_a_build_goes_on_after_the_server_is_killed(start_server, models):
    server = start_server(env=models.env)
    script = models.script(*NOTES)
    with build(server, script) as agent:
        for stage in "starter", "check":
            agent.until("stage_started", lambda data, stage=stage: data["stage"] == stage)
            server.kill()
            server.start()
        outcome = agent.outcome()
        assert (outcome["status"], outcome["result"]["fixes"]) == ("completed", 0), outcome
        assert len(agent.of_type("reply")) == len(NOTES)
        assert visit(server, outcome["result"]["preview_url"], "/api/notes").json() == []
    eventually(lambda: server.get("/v1/sandbox")["sandboxes"] == [])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"description": None}, "description is required"),
        ({"description": ""}, "description"),
        ({"starter": "rails"}, "vite or python"),
        ({"fixes": -1}, "fixes"),
        ({"watch_s": "1"}, "watch_s"),
        ({"startr": "vite"}, 'did you mean "starter"'),
        ({"repo": "https://git.example.test/a"}, "repo"),
        ({"sandbox": "mine"}, "makes its own"),
    ],
)
def test_bad_requests(server, fields, cause):
    body = {"description": "An app", "model": "openai/any", **fields}
    response = server.request("POST", "/v1/builds", body)
    assert response.status == 400
    assert cause in response.json()["error"]
