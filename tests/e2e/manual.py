"""Reads the manual's pages, and types their commands into a shell.

In a block of `sh`, lines that begin with "#>" are the output of the command before them, and "..."
in those is any text. A comment that ends with "exits with N" gives a status other than 0. The line
"<!-- not run: REASON -->" comes before a block that cannot be run here.
"""

import functools
import os
import re
import select
import shlex
import signal
import subprocess
from dataclasses import dataclass, field

from harness import ROOT, WAIT, check_sanitizers, eventually

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for pattern in ("README.md", "docs/*.md", "examples/*/README.md")
    for path in sorted(ROOT.glob(pattern))
}
FENCE = re.compile(r"^(?:<!-- not run: (.*) -->\n)? *```(\w*)\n((?s:.*?))^ *```$", re.MULTILINE)


@dataclass
class Command:
    text: str
    shown: list = field(default_factory=list)

    @property
    def status(self):
        said = re.search(r"#.*exits with (\d+)$", self.text)
        return int(said[1]) if said else 0

    def shows(self, output):
        shown = "\n".join(self.shown).replace("...\n...", "...")
        pattern = ".*".join(map(re.escape, shown.split("...")))
        return not self.shown or re.fullmatch(pattern, output.strip(), re.DOTALL)


@dataclass
class Block:
    excuse: str
    language: str
    text: str

    @property
    def commands(self):
        found, begun = [], ""
        for line in self.text.splitlines():
            if line.startswith("#>") and not begun:
                found[-1].shown.append(line[3:])
            elif (begun := f"{begun}\n{line}".lstrip()) and is_whole(begun):
                found += [] if begun.startswith("#") else [Command(begun)]
                begun = ""
        assert not begun, f"unfinished: {begun}"
        return found


@functools.cache
def is_whole(text):
    if text.endswith("\\"):
        return False
    checked = subprocess.run(["bash", "-n", "-c", text], capture_output=True, check=False)
    return checked.returncode == 0 and not checked.stderr  # it only warns of an open here-document


def blocks(page, language=None):
    found = [Block(*match) for match in FENCE.findall(PAGES[page])]
    return [block for block in found if language in (None, block.language)]


def prose(text):
    return FENCE.sub("", text)


def anchors(text):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(text):
    plain = re.sub(r"`[^`\n]*`", "", prose(text))
    return [to for to in re.findall(r"\]\(([^)\s]+)\)", plain) if "://" not in to]


class Shell:
    """One bash for a page, so that variables, functions and the directory carry over."""

    def __init__(self, directory, env, scratch):
        self.scratch, self.count, self.jobs = scratch, 0, []
        self.bash = subprocess.Popen(
            ["bash", "-u", "-o", "pipefail"],
            cwd=directory,
            env={name: str(value) for name, value in env.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def ask(self, line):
        print(line, file=self.bash.stdin, flush=True)
        assert select.select([self.bash.stdout], [], [], 2 * WAIT)[0], f"it never ended: {line}"
        return self.bash.stdout.readline().strip()

    def files(self):
        self.count += 1
        out, err = (self.scratch / f"{self.count}.{name}" for name in ("out", "err"))
        out.touch()
        err.touch()
        return out, err

    def run(self, command):
        out, err = self.files()
        text = command.text
        if text.startswith("bothy shell"):
            text = f"script -qec {shlex.quote(text)} /dev/null <<<exit"  # in a terminal
        status = self.ask(f"{{ {text}\n}} </dev/null >{out} 2>{err}; echo $?")
        self.check(command, status == str(command.status), out, err)

    def start(self, command):
        """For one that prints a line and goes on, as if in another terminal."""
        out, err = self.files()
        text = re.sub(r"\s+#.*", "", command.text)
        pid = self.ask(f"{text} </dev/null >{out} 2>{err} & echo $!")
        self.jobs.append(pid)

        def is_running():
            return self.ask(f"kill -0 {pid} 2>/dev/null; echo $?") == "0"

        eventually(lambda: "\n" in out.read_text() or not is_running())
        self.check(command, is_running(), out, err)

    def stop_jobs(self):
        while self.jobs:
            pid = self.jobs.pop()
            self.ask(f"kill {pid}; wait {pid}; echo")

    @staticmethod
    def check(command, went_well, out, err):
        output, errors = out.read_text(errors="replace"), err.read_text(errors="replace")
        told = f"$ {command.text}\n{output}\n{errors}"
        check_sanitizers(errors)
        assert went_well, told
        assert command.shows(output), f"{told}\nThe page shows:\n" + "\n".join(command.shown)

    def close(self):
        os.killpg(self.bash.pid, signal.SIGTERM)
        self.bash.communicate()
