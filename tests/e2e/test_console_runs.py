"""The console's runs, in a real browser: a scripted model, and real sandboxes and checks."""

import base64
import contextlib
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import agenting
import registries
from attending import expect
from consoling import HOSTILE, console
from harness import Account, Server, slow
from imaging import write_tree
from scripted import Gate, Reply, Scripted, call
from test_build import MAIN, PLAN, SERVER_SIDE, pages, write
from test_delegate import serving

pytestmark = pytest.mark.heavy

HERE = Path(__file__).parent
FILES = {
    "greet.sh": "#!/bin/sh\n# Says hello.\necho helo\n",
    "check.sh": '[ "$(sh greet.sh)" = hello ] || { echo "wrong greeting"; exit 4; }\n',
}
PRICES = {"currency": "USD", "models": {"openai/priced": {"input": 3, "output": 15}}}
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("git")
    work = write_tree(root / "work", FILES)
    registries.git("-C", work, "init", "-qb", "main")
    registries.git("-C", work, "add", ".")
    registries.git("-C", work, "commit", "-qm.")
    registries.git("clone", "-q", "--bare", work, root / "acme/app.git")
    with contextlib.ExitStack() as stack:
        git = stack.enter_context(serving(registries.git_host(root))).url
        models = stack.enter_context(Scripted())
        code = {"kind": "git", "upstream": git, "repositories": {"acme/*": "fetch"}}
        claude = {"kind": "anthropic", "upstream": models.url, "secret": "s" * 16, "models": ["m"]}
        services = {"code": {**code, "default": True}, "claude": claude}
        settings = {"services": services, "prices": PRICES}
        server = stack.enter_context(contextlib.closing(Server(settings, models.env))).start()
        yield SimpleNamespace(server=server, models=models, work=work, repo=f"{git}/acme/app.git")


def region(me, name):
    return me.page.get_by_role("region", name=name, exact=True)


def status(me):
    return me.page.locator(".page-title .pill")


def show(me, view):
    me.page.get_by_role("radio", name=view).check()


def shown_agent(me, server):
    expect(me.page).to_have_url(re.compile("/runs/agents/"))
    return agenting.Agent(server, me.page.url.rpartition("/")[2])


def say(me, text):
    me.fill("Message", text)
    me.page.get_by_label("Message", exact=True).press("Enter")


def download(me):
    with me.page.expect_download() as saved:
        me.press("Download the patch")
    return saved.value.path()


def sh(command):
    return call("exec", command=command)


def test_a_server_with_no_model_says_what_to_set_and_still_repairs(browser, start_server, tmp_path):
    server = start_server()
    task = shutil.copytree(HERE.parents[1] / "examples/delivery-quote", tmp_path / "delivery-quote")
    (task / ".env").write_text("TOKEN=private\n")
    with console(browser, server, "runs") as me:
        me.see("No runs yet")
        me.page.get_by_role("link", name="Build an app").click()
        me.see("This server has no model set up")
        me.see("ANTHROPIC_API_KEY=")

        me.follow("A repair needs no model")
        me.press("Start the repair")
        expect(me.alert).to_contain_text("Choose the folder")
        me.page.get_by_label("Choose a folder").set_input_files(task)
        expect(me.page.get_by_text("It was not started")).to_have_count(0)
        me.look("runs-repair-form")
        with me.page.expect_request("**/v1/repairs") as sent:
            me.press("Start the repair")
        paths = {file["path"] for file in sent.value.post_data_json["files"]}
        assert "checks/hidden.jsonl" in paths
        assert ".env" not in paths

        expect(region(me, "What the checks found")).to_contain_text("the proposer never saw")
        expect(status(me)).to_have_text("repaired")
        me.look("runs-repair")
        (run,) = server.get("/v1/repairs")["repairs"]
        assert download(me).read_text() == server.get(f"/v1/repairs/{run['id']}")["report"]["patch"]
        me.press("Delete")
        me.press("Delete")
        me.see("No runs yet")


def test_a_claim_is_kept_apart_from_what_the_checks_found(browser, site):
    boast = f"I fixed the greeting in `greet.sh`, and **all tests pass**. {HOSTILE}"
    odd = "printf -- '-- a/x\\n++ b/x\\n' > 'é \"q\".txt'; printf '\\0\\1' > logo.bin"
    script = site.models.script(
        Reply("Let me look.", [call("read", path="greet.sh")], usage=(100_000, 2000)),
        Reply(calls=[sh("sed -i s/helo/hallo/ greet.sh")], usage=(100_000, 2000)),
        Reply(boast, usage=(100_000, 2000)),
        [sh("sed -i s/hallo/hello/ greet.sh"), sh(odd)],
        "It was misspelt again. Now:\n\n- `greet.sh` prints hello\n- the check passes",
        name="priced",
    )
    with console(browser, site.server, "runs/new/improve") as me:
        me.tolerate("status of 400")
        me.fill("Repository", site.repo)
        me.fill("Goal", "Greet properly")
        me.fill("Check command", "sh check.sh")
        me.fill("Model", "nobody/knows")
        me.press("Start improving")
        expect(me.alert).to_contain_text("is not a model id")
        me.fill("Model", script.model)
        me.page.get_by_text("More options").click()
        me.page.get_by_label("Attempts").select_option("1")
        me.press("Start improving")

        found, claim = region(me, "What the checks found"), region(me, "What the model says")
        expect(found).to_contain_text("The change does not pass")
        expect(found).to_contain_text("wrong greeting")
        expect(found).not_to_contain_text("all tests pass")
        expect(claim).to_contain_text(f"all tests pass. {HOSTILE}")
        expect(status(me)).to_have_text("failed")
        expect(region(me, "Trace")).to_contain_text("102K tokens · $0.33")
        expect(me.page.locator(".run-figures")).to_contain_text("$0.99")
        me.look("runs-improve-failed")

        say(me, "That is still wrong.")
        expect(found).to_contain_text("The check passes")
        expect(found).to_contain_text("failed before")
        show(me, "Changes (3)")
        expect(me.page.locator(".patch button")).to_contain_text(
            ["greet.sh+1 \u22121", "logo.binnew, binary", 'é "q".txtnew+2 \u22120']
        )
        me.look("runs-changes")
        registries.git("-C", site.work, "apply", "--check", download(me))


def test_a_chat_is_approved_rewound_branched_stopped_and_cleared(browser, site):
    gate = Gate()
    script = site.models.script(
        [sh(f"echo one > a.txt # {HOSTILE}"), sh("rm -r /workspace/*")],
        "Wrote one. [Click](javascript:alert(1)) ![](http://beacon.test/x.png)",
        call("write", path="a.txt", content="two\n"),
        Reply("Writing two", gate=gate),
    )
    with console(browser, site.server, "runs/new/chat") as me:
        me.fill("Message", HOSTILE)
        me.fill("Model", script.model)
        me.page.get_by_label("Ask me before").select_option("commands")
        me.press("Start the chat")
        agent, trace = shown_agent(me, site.server), region(me, "Trace")

        expect(status(me)).to_have_text("needs approval")
        me.look("runs-approval")
        me.press("Allow")
        expect(region(me, "Approval")).to_contain_text("rm -r")
        me.fill("If you deny it, tell the model why", "Keep the files.")
        me.press("Deny")
        expect(region(me, "What the checks found")).to_contain_text("Nothing was checked")
        assert "Keep the files." in script.seen[-1].results[1].text
        expect(me.page.locator(".markdown :is(a, img)")).to_have_count(0)

        picture = {"name": "sketch.png", "mimeType": "image/png", "buffer": PIXEL}
        me.page.get_by_label("Attach files").set_input_files(picture)
        say(me, "Now two.")
        expect(trace).to_contain_text("Writing two")
        assert script.seen[-1].of("user")[-1].images == [
            ("image/png", base64.b64encode(PIXEL).decode())
        ]
        expect(trace.get_by_role("img", name="sketch.png")).to_have_attribute("width", "1")
        me.see("This report is of turn 1.")
        show(me, "Changes")
        expect(me.page.get_by_role("table", name="a.txt")).to_contain_text("two")
        say(me, "And three.")
        me.see("Waits for its turn")
        me.press("Stop")
        expect(trace).to_contain_text("Turn 3: stopped")
        gate.open()

        me.button("Rewind to here").first.click()
        me.press("Rewind")
        me.see("Undone by a rewind")
        expect(me.page.get_by_role("table", name="a.txt")).to_contain_text("one")
        assert agent.sandbox.exec("cat", "a.txt").text == "one\n"
        me.look("runs-rewound")

        me.button("Branch from here").nth(1).click()
        me.fill("Name", "other")
        me.press("Branch")
        expect(me.page.get_by_role("heading", level=1)).to_have_text("other")
        assert shown_agent(me, site.server).sandbox.exec("cat", "a.txt").text == "two\n"
        me.press("Clear")
        me.press("Clear")
        me.see("Nothing has been said")
        me.tolerate("status of 404")  # the stream may ask again before the page has left
        me.press("Delete")
        me.press("Delete")
        expect(me.row(HOSTILE)).to_contain_text("Chat")
        expect(me.row("other")).to_have_count(0)
        me.look("runs-list")
        me.go("runs/agents/other")
        expect(me.alert).to_contain_text("Could not load this run")


def test_children_are_nested_under_their_calls(browser, site):
    with contextlib.closing(Account()) as bothy:
        files = {
            "Dockerfile": "FROM host\nCOPY --chmod=755 claude /own/\nENV PATH=/own:/usr/bin\n",
            "claude": (HERE / "coding_stand_in.py").read_text(),
        }
        context = write_tree(bothy.home / "context", files)
        built = bothy("image", "build", "coding-clis", context, env=site.server.client_env)
        assert built.returncode == 0, built.stderr
    tasks = {"fix": "sh('echo hello > greet.sh'); say('Mended.')", "docs": "error('quota gone')"}
    calls = [call("delegate", name=name, program="claude", task=it) for name, it in tasks.items()]
    model = site.models.script(Reply("I will split this in two.", calls), "One is done.").model
    fields = {"model": model, "repo": site.repo, "delegates": True, "message": "Fix and document."}
    boss = agenting.create(site.server, name="boss", **fields)
    with console(browser, site.server, f"runs/agents/{boss.id}") as me:
        expect(region(me, "What the model says")).to_contain_text("One is done.")
        fix, docs = me.page.locator(".trace .child").all()
        expect(fix).to_contain_text(re.compile(r"boss\.fix.*greet\.sh.*Mended\..*1: completed"))
        expect(docs).to_contain_text(re.compile(r"boss\.docs.*1: failed.*quota gone"))
        me.look("runs-children")
        delegated = region(me, "Delegated work")
        expect(delegated).to_contain_text("boss.fix1 file changedcompleted")
        delegated.get_by_role("link", name="boss.fix").click()
        expect(region(me, "What the program says")).to_contain_text("Mended.")
        expect(me.button("Branch from here")).to_have_count(0)


def test_a_build_is_previewed_beside_its_chat_and_deployed(browser, site):
    change = write("static/main.js", MAIN.replace('"Add"', '"Add milk"'))
    script = site.models.script(*PLAN, *SERVER_SIDE, *pages(), change, "Renamed the button.")
    with console(browser, site.server, "runs/new/build") as me:
        me.tolerate(f".localhost:{site.server.port}/favicon.ico")  # the deployed app has none
        me.fill("Description", "A list of notes")
        me.fill("Model", script.model)
        me.page.get_by_label("Starter").select_option("python")
        me.page.get_by_text("More options").click()
        me.page.get_by_label("Check its pages in a real browser").uncheck()
        me.press("Start building")
        preview = me.page.frame_locator("iframe")
        expect(status(me)).to_have_text("healthy")
        expect(preview.get_by_text("0 notes")).to_be_visible()
        say(me, "Name the button better.")
        expect(preview.get_by_role("button", name="Add milk")).to_be_visible()
        expect(me.button("Deploy")).to_be_visible()
        me.look("runs-build")
        show(me, "Report")
        expect(region(me, "What was not checked")).to_contain_text("browser")

        me.press("Deploy")
        me.fill("Name", "notes")
        me.press("Deploy")
        link = me.page.get_by_role("link", name="http://notes.")
        me.tolerate("/favicon.ico")  # the app has none
        me.page.goto(link.get_attribute("href"))
        expect(me.button("Add milk")).to_be_visible()


@slow
def test_a_long_trace_goes_on_after_the_server_is_killed(browser, site):
    gate, each = Gate(), 60
    steps = [[call("stat", path=f".{'/' * (1 + i)}") for i in range(each)]] * 17
    script = site.models.script(*steps, Reply("Nearly there", gate=gate))
    agent = agenting.create(site.server, model=script.model, message="Look around.")
    with console(browser, site.server, f"runs/agents/{agent.id}") as me:
        trace = region(me, "Trace")
        expect(trace.get_by_text("Nearly there")).to_be_in_viewport()
        assert agent.describe()["events"] > 2000
        me.tolerate("net::ERR_")
        port = site.server.port
        site.server.kill()
        me.see("Reconnecting.")
        gate.open()
        site.server.start(port)
        expect(trace).to_contain_text("Turn 1: completed")
        expect(me.page.get_by_text("Reconnecting.")).to_have_count(0)
        expect(trace.get_by_text("Nearly there", exact=True)).to_have_count(1)

        rows, earlier = trace.get_by_role("listitem"), me.page.locator(".earlier button")
        assert rows.count() <= 201
        hidden = int(re.sub(r"\D", "", earlier.inner_text()))
        drawn = {"message", "stage", "reply", "tool_result", "compacted", "turn_ended"}
        assert hidden + rows.count() - 1 == sum(event.type in drawn for event in agent.events())
        earlier.click()
        expect(earlier).to_contain_text(f"({hidden - 100} more)")
        me.press("Go to the latest")
        expect(trace.get_by_text("Turn 1: completed")).to_be_in_viewport()
