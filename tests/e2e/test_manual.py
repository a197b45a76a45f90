"""The manual is true: its commands run, its links lead somewhere, and it leaves nothing out."""

import functools
import json
import os
import re
import subprocess

import pytest

import manual
from harness import BUILD, ROOT, declared_routes
from manual import PAGES
from manual_reader import Reader, settings_of

pytestmark = pytest.mark.heavy

# The only reasons not to run a block, and the commands that give each.
EXCUSES = {
    "it changes the machine": r"sudo |scripts/|mkfs|systemctl |make (install|deb)|docker ",
    "it downloads packages": r"pip install |bothy image build \S+ (examples|packaging)/",
    "it needs Claude Code": r"claude ",
    "it needs a ChatGPT account": r".*codex login",
}
LANGUAGES = {"sh", "json", "yaml", "toml", "js", "python", "markdown", "caddyfile", "ini", ""}
TEXT = "\n".join(text for page, text in PAGES.items() if page.startswith("docs/"))
CODE = re.findall(r"`([^`]+)`", manual.prose(TEXT))


def pages_with(is_there):
    return pytest.mark.parametrize("page", [page for page in PAGES if is_there(page)])


def excuses_of(block):
    texts = [command.text for command in block.commands]
    return {why for why, start in EXCUSES.items() if any(re.match(start, t) for t in texts)}


def check_excuses(page):
    for block in manual.blocks(page):
        assert block.language in LANGUAGES, block
        if block.language == "sh":
            assert block.excuse in (excuses_of(block) or {""}), block
        else:
            assert not block.excuse, block
            assert not re.match(r"(\$|bothy|api|curl|sudo) ", block.text), f"not as sh: {block}"


@functools.cache
def help_of(*command):
    return subprocess.check_output([BUILD / "bothy", *command, "--help"], text=True)


def commands():
    return re.findall(r"^  ([a-z-]+) ", help_of().partition("Examples:")[0], re.MULTILINE)


def actions_of(command):
    """Those that have a help of their own, among the words of the command's."""
    if "ACTION --help" not in help_of(command):
        return []
    words = set(re.findall(r"(?<![\w-])[a-z][a-z-]+", help_of(command).partition("\n")[0]))
    ask = functools.partial(subprocess.run, capture_output=True, text=True, check=False)
    return [
        word
        for word in sorted(words)
        if ask([BUILD / "bothy", command, word, "--help"]).stdout.startswith(
            f"Usage: bothy {command} {word}"
        )
    ]


def flags_of(*command):
    return set(re.findall(r"^  (--[\w-]+)", help_of(*command), re.MULTILINE))


@pages_with(lambda page: any(not block.excuse for block in manual.blocks(page, "sh")))
def test_the_commands_do_what_the_page_shows(world, page):
    check_excuses(page)  # first, so that no lost mark lets a block loose on this machine
    with Reader(world) as reader:
        reader.follow(page)


def test_a_block_that_is_not_run_has_a_reason_and_real_flags():
    for page in PAGES:
        check_excuses(page)
        for block in filter(lambda block: block.excuse, manual.blocks(page)):
            for name, rest in re.findall(
                r"\bbothy (?!bothy)([a-z][a-z-]*)(.*)", re.sub("#.*", "", block.text)
            ):
                action = [word for word in rest.split()[:1] if word in actions_of(name)]
                used = set(re.findall(r" (--[\w-]+)", rest.partition(" -- ")[0]))
                assert used <= flags_of(name, *action), block


@pages_with(settings_of)
def test_a_server_starts_with_the_settings_shown(world, page):
    for text in settings_of(page):
        with Reader(world) as reader:
            reader.configure(text)
            assert reader.server.start().get("/health")["ok"]


def test_json_is_json():
    for page in PAGES:
        for block in manual.blocks(page, "json"):
            rest = block.text
            while rest := rest.lstrip():
                rest = rest[json.JSONDecoder().raw_decode(rest)[1] :]


def test_links_lead_somewhere():
    broken = []
    for path in [*(ROOT / page for page in PAGES), ROOT / "CONTRIBUTING.md"]:
        for link in manual.links(path.read_text()):
            name, _, anchor = link.partition("#")
            to = path.parent / name if name else path
            if not to.exists() or (anchor and anchor not in manual.anchors(to.read_text())):
                broken.append(f"{path.name}: {link}")
    assert not broken, ", ".join(broken)


def test_pages_that_the_source_names_exist():
    paths = [path for top in ("src", "web/console", "web/lab") for path in (ROOT / top).rglob("*")]
    texts = [path.read_text(errors="replace") for path in paths if path.is_file()]
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w-]+\.md", text)}
    assert named
    assert named <= set(PAGES)


def test_the_index_has_every_page():
    listed = {os.path.normpath(f"docs/{link}") for link in manual.links(PAGES["docs/README.md"])}
    assert {page for page in PAGES if page.startswith("docs/")} - listed == {"docs/README.md"}


def test_the_clients_named_are_those_that_the_tests_use():
    pins = re.findall(r"^([\w-]+)==(\S+)", (ROOT / "tests/requirements.txt").read_text(), re.M)
    pins += json.loads((ROOT / "package.json").read_text())["devDependencies"].items()
    named = re.findall(r"\| `(\S+)`[^|]*\| ([\d.]+) \|", PAGES["docs/compatibility.md"])
    assert named
    assert set(named) <= set(pins)


def words_near(command):
    """Of the code in cli.md, and in the pages that the command's row links to."""
    pages = {"cli.md"}
    for row in re.findall(rf"^\| [^|]*`{command}[` ].*", PAGES["docs/cli.md"], re.MULTILINE):
        pages |= {link.partition("#")[0] or "cli.md" for link in manual.links(row)}
    texts = [PAGES[f"docs/{page}"] for page in pages]
    code = [code for text in texts for code in re.findall(r"`+([^`]+)`+", text)]
    return set(re.findall(r"[\w-]+", " ".join(code)))


def test_every_command_action_and_flag_is_documented():
    table = re.findall(r"^\| (.*?) \|", PAGES["docs/cli.md"].partition("\n## ")[0], re.MULTILINE)
    assert set(re.findall(r"`([a-z][a-z-]*)", "".join(table))) == set(commands())

    missing = []
    for command in commands():
        has = flags_of(command).union(*({a, *flags_of(command, a)} for a in actions_of(command)))
        missing += [f"{command} {word}" for word in sorted(has - words_near(command))]
    assert not missing, ", ".join(missing)


def test_every_setting_is_documented(bothy):
    """The server lists a section's keys when it refuses one."""
    config = bothy.home / "settings.json"

    def keys_below(path, **beside):
        settings = {"qqqqqqqqqqqq": {"qqqqqqqqqqqq": 1}, **beside}
        for name in reversed(path):
            settings = {name: settings}
        config.write_text(json.dumps(settings))
        said = bothy("serve", "--config", config, "--data-dir", "/dev/null/none").stderr
        listed = re.search(r"the keys are (.*)", said)
        return listed[1].split(", ") if listed else []

    found = [(top,) for top in keys_below(())]
    found += [(*path, key) for path in found for key in keys_below(path)]
    for kind in ("git", "anthropic", "openai"):
        found += [("services", key) for key in keys_below(("services", "a"), kind=kind)]
    assert {("tenants", "warm_pool"), ("services", "strict"), ("previews", "port")} <= set(found)

    examples = "".join(text for page in PAGES for text in settings_of(page))
    words = set(re.findall(r"\w+", " ".join(CODE) + examples))
    sections = set(re.findall(r"`(\w+)", PAGES["docs/settings.md"]))
    assert [path for path in found if path[0] not in sections or path[-1] not in words] == []


def documented_routes():
    """Paths, with each page's letters spelled out, and "*" for each parameter."""
    for text in PAGES.values():
        letters = {"S": "/v1/sandbox/:id"}
        letters |= dict(re.findall(r"`([A-Z])`\s+(?:is|stands for|for)\s+`(/[^`]+)`", text))
        for code in re.findall(r"`([^`]+)`", manual.prose(text)):
            if match := re.fullmatch(r"(?:[A-Z]{3,} )?([A-Z](?!\w)|(?=/))([^?\s]*)(\?.*)?", code):
                path = letters.get(match[1], match[1]) + match[2]
                yield re.sub(r"(?<=/)(:\w+|[A-Z]+\b)", "*", path)


def test_every_route_is_documented():
    documented = set(documented_routes())
    missing = []
    for method, pattern, _ in declared_routes():
        path = re.sub(r"[:*]\w+", "*", pattern).rstrip("/") or "/"
        above, _, last = path.rpartition("/")
        is_in_table = f"{above}/*" in documented and f"\n| `{last}` |" in PAGES["docs/tools.md"]
        if path not in documented and not is_in_table:
            missing.append(f"{method} {pattern}")
    assert not missing, ", ".join(missing)
