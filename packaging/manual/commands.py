"""The command table, read back from the help that `bothy` prints of it."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Flag:
    name: str
    value: str  # "DIR", or "" if it takes none
    help: str

    @property
    def choices(self) -> list[str]:
        return self.value.split("|") if re.fullmatch(r"[a-z]+(\|[a-z]+)+", self.value) else []


@dataclass
class Command:
    name: str  # "app start"; "" for bothy itself
    summary: str
    operands: str
    details: str
    flags: list[Flag] = field(default_factory=list)
    actions: list["Command"] = field(default_factory=list)  # with help of their own

    @property
    def words(self) -> dict[str, str]:
        """What its first operand may be, each with its summary if it has one."""
        summaries = {each.name.split()[-1]: each.summary for each in self.actions}
        listed = re.findall(r"[a-z][a-z-]*", self.operands) if "|" in self.operands else []
        return dict.fromkeys(listed, "") | summaries

    @property
    def takes_sandbox(self) -> bool:
        return bool(re.match(r"(\[create\] )?\[?SANDBOX", self.operands))

    def walk(self) -> Iterator["Command"]:
        yield self
        for action in self.actions:
            yield from action.walk()


def ask(bothy: str, *words: str) -> str:
    return subprocess.check_output([bothy, *words], text=True, stdin=subprocess.DEVNULL)


def parse(text: str) -> Command:
    usage, summary, rest = text.split("\n\n", 2)
    forms = re.findall(r" \[(--[\w-]+)(?: ((?:[^][]|\[[^]]*\])+))?\]", usage)
    head = re.match(r"Usage: bothy ([a-z-]+)", usage)
    if not head:
        raise ValueError(f"not a usage line: {usage}")
    operands, flags = usage[head.end() :], []
    for name, value in forms:
        form = f"{name} {value}".strip()
        line, _, rest = rest.partition("\n")
        if not line.startswith(f"  {form} "):
            raise ValueError(f"bothy {head[1]} does not describe {form}")
        flags.append(Flag(name, value, line[2 + len(form) :].strip()))
        operands = operands.replace(f" [{form}]", "", 1)
    return Command(head[1], summary.rstrip("."), operands.strip(), rest.strip("\n"), flags)


def read_command(bothy: str, name: str) -> Command:
    command = parse(own := ask(bothy, name, "--help"))
    for word in command.words:
        if (text := ask(bothy, name, word, "--help")) != own:
            action = parse(text)
            action.name, action.operands = f"{name} {word}", action.operands[len(word) + 1 :]
            command.actions.append(action)
    return command


def read(bothy: str) -> Command:
    _, summary, listing, details = ask(bothy, "--help").split("\n\n", 3)
    commands = [read_command(bothy, line.split()[0]) for line in listing.splitlines()]
    flags = [Flag("--version", "", "print the version")]
    return Command("", summary.rstrip("."), "COMMAND [ARGUMENTS]", details.strip(), flags, commands)
