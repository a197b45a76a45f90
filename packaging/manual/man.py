"""Manual pages: bothy(1), and one for each command with its actions."""

import re
from collections.abc import Iterator

from commands import Command

ENVIRONMENT = {
    "BOTHY_URL": "The server. Without it, commands use this machine's, or start a private one.",
    "BOTHY_API_KEY": "Its key; by default, api-key in the data directory.",
    "BOTHY_DATA_DIR": "The data directory: /var/lib/bothy for root, else ~/.local/share/bothy.",
    "BOTHY_CONFIG": "The server's settings, in YAML.",
}


def roff(text: str) -> str:
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga")):
        text = text.replace(plain, escaped)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def item(term: str, value: str, meaning: str) -> str:
    return (
        f".TP\n\\fB{roff(term)}\\fR" + (value and f" \\fI{roff(value)}\\fR") + f"\n{roff(meaning)}"
    )


def synopsis(command: Command) -> str:
    parts = ["[FLAGS]" if command.flags and command.name else "", command.operands]
    return f".B {roff(f'bothy {command.name}'.strip())}\n{roff(' '.join(parts).strip())}".strip()


def prose(details: str) -> Iterator[str]:
    """Indented lines keep their layout, and the rest is filled."""
    for block in re.findall(r"(?:^ .*\n?)+|(?:^\S.*\n?)+", details, re.MULTILINE):
        text = roff(block.rstrip("\n"))
        yield f".PP\n.EX\n{text}\n.EE" if block.startswith(" ") else f".PP\n{text}"


def flags(command: Command) -> Iterator[str]:
    return (item(flag.name, flag.value, flag.help) for flag in command.flags)


def opening(name: str, command: Command, footer: str) -> Iterator[str]:
    yield f'.TH {roff(name.upper())} 1 {footer} "bothy manual"\n.nh\n.ad l'
    yield f".SH NAME\n{roff(name)} \\- {roff(command.summary)}"
    yield f".SH SYNOPSIS\n{synopsis(command)}"
    yield ".SH DESCRIPTION"
    yield f"{roff(command.summary)}."
    yield from prose(command.details)


def command_page(command: Command, footer: str) -> Iterator[str]:
    yield from opening(f"bothy-{command.name}", command, footer)
    if command.flags:
        yield from (".SH FLAGS", *flags(command))
    if command.actions:
        yield ".SH ACTIONS"
    for action in command.actions:
        yield f".SS {roff(action.name)}\n{synopsis(action)}\n.PP\n{roff(action.summary)}."
        yield from (*flags(action), *prose(action.details))
    yield ".SH SEE ALSO\n.BR bothy (1)"


def main_page(top: Command, footer: str, prefix: str) -> Iterator[str]:
    yield from opening("bothy", top, footer)
    yield ".SH COMMANDS"
    yield from (item(f"bothy-{each.name}(1)", "", each.summary) for each in top.actions)
    yield ".SH ENVIRONMENT"
    yield from (item(name, "", meaning) for name, meaning in ENVIRONMENT.items())
    yield ".SH FILES"
    yield item(f"{prefix}/share/doc/bothy/", "", "The whole manual.")
    yield item(
        f"{prefix}/share/bothy/", "", "Examples, and the recipe of the coding programs' image."
    )
    yield item("/etc/bothy/", "", "The settings and environment of bothy.service.")


def pages(top: Command, footer: str, prefix: str) -> Iterator[tuple[str, str]]:
    made = {f"bothy-{each.name}.1": command_page(each, footer) for each in top.actions}
    for name, lines in {**made, "bothy.1": main_page(top, footer, prefix)}.items():
        text = "\n".join(lines) + "\n"
        yield name, text.replace(" examples/", f" {roff(prefix)}/share/bothy/examples/")
