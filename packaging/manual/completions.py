"""Completions of commands, actions, flags, their values, and sandboxes' names."""

import re
from collections.abc import Iterator
from shlex import quote

from commands import Command, Flag

PATHS = ("DIR", "FILE")

# Only plain words pass, since the shell expands what it is offered.
SANDBOXES = (
    "bothy ls 2>/dev/null | "
    """awk 'NR > 1 { name = $2 == "-" ? $1 : $2; if (name ~ /^[A-Za-z0-9._-]+$/) print name }'"""
)

BASH = r"""_bothy_describe() {
    case $1 in
@CASES@
    *) return 1 ;;
    esac
}

_bothy() {
    local -A values
    local flags words sandbox offer word at path='' operands=0 cur=${COMP_WORDS[COMP_CWORD]}
    _bothy_describe ''
    for ((at = 1; at < COMP_CWORD; at++)); do
        word=${COMP_WORDS[at]}
        if [[ $word == -- ]]; then
            return
        elif [[ $word == -* ]]; then
            [[ ${values[$word]+set} ]] || continue
            [[ ${COMP_WORDS[at + 1]} != = ]] || ((++at))
            ((++at < COMP_CWORD)) && continue
            [[ ${values[$word]} == PATH ]] && return
            compopt +o default 2>/dev/null
            mapfile -t COMPREPLY < <(compgen -W "${values[$word]}" -- "${cur#=}")
            return
        elif ((!operands)) && _bothy_describe "${path:+$path }$word"; then
            path=${path:+$path }$word
        else
            ((++operands))
        fi
    done
    if [[ $cur == -* ]]; then
        offer="$flags --help"
    elif ((!operands)); then
        offer="$words ${sandbox:+$(@SANDBOXES@)}"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$cur")
}

complete -o default -F _bothy bothy
"""

ZSH = """#compdef bothy

_bothy_operand() {
    _describe command choices
    [[ -z $sandbox ]] || compadd -- ${(f)"$(@SANDBOXES@)"}
    (( $#choices )) || [[ -n $sandbox ]] || _files
}

_bothy_describe() {
    case $1 in
@CASES@
    *) return 1 ;;
    esac
}

local -a flags choices
local sandbox named
_bothy_describe ''
while (( CURRENT > 2 )) && _bothy_describe "${named:+$named }$words[2]"; do
    named=${named:+$named }$words[2]
    shift words
    (( CURRENT-- ))
done
_arguments -S $flags '--help[describe this command]' '1: :_bothy_operand' '*:file:_files'
"""

FISH = """function __bothy_path
    set -l path
    for word in (commandline -opc)[2..3]
        contains -- (string join ' ' -- $path $word) @PATHS@; or break
        set -a path $word
    end
    test "$path" = "$argv"
end

function __bothy_first
    set -l typed (commandline -opc | string match -v -- '-*')
    test "$typed[2..]" = "$argv"
end

function __bothy_sandboxes
    @SANDBOXES@
end

complete -c bothy -l help -d 'describe this command'
"""


def shell_function(template: str, cases: Iterator[tuple[Command, str]]) -> str:
    lines = (
        f"    {quote(command.name)}) sandbox={'yes' * command.takes_sandbox} {body} ;;"
        for command, body in cases
    )
    return template.replace("@CASES@", "\n".join(lines)).replace("@SANDBOXES@", SANDBOXES)


def bash(top: Command) -> str:
    def body(command: Command) -> str:
        values = (
            f"[{flag.name}]={quote('PATH' if flag.value in PATHS else ' '.join(flag.choices))}"
            for flag in command.flags
            if flag.value
        )
        flags, words = " ".join(flag.name for flag in command.flags), " ".join(command.words)
        return f"flags={quote(flags)} words={quote(words)} values=({' '.join(values)})"

    return shell_function(BASH, ((command, body(command)) for command in top.walk()))


def zsh(top: Command) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([][:\\])", r"\\\1", text)

    def spec(flag: Flag) -> str:
        if not flag.value:
            return f"{flag.name}[{escape(flag.help)}]"
        action = f"({' '.join(flag.choices)})" if flag.choices else " "
        action = {"DIR": "_files -/", "FILE": "_files"}.get(flag.value, action)
        return f"*{flag.name}=[{escape(flag.help)}]:{escape(flag.value)}:{action}"

    def body(command: Command) -> str:
        flags = (quote(spec(flag)) for flag in command.flags)
        words = (quote(f"{word}:{about}".rstrip(":")) for word, about in command.words.items())
        return f"flags=({' '.join(flags)}) choices=({' '.join(words)})"

    return shell_function(ZSH, ((command, body(command)) for command in top.walk()))


def fish(top: Command) -> str:
    def lines(command: Command) -> Iterator[str]:
        first = f"complete -c bothy -n {quote(f'__bothy_first {command.name}')} -f"
        for word, about in command.words.items():
            yield f"{first} -a {word} -d {quote(about)}"
        if command.takes_sandbox:
            yield f"{first} -a '(__bothy_sandboxes)'"
        for flag in command.flags:
            value = "-r" if flag.value in PATHS else f"-x -a {quote(' '.join(flag.choices))}"
            yield (
                f"complete -c bothy -n {quote(f'__bothy_path {command.name}')} "
                f"-l {flag.name[2:]} -d {quote(flag.help)} {value if flag.value else ''}"
            ).rstrip()

    paths = " ".join(quote(command.name) for command in top.walk() if command.name)
    head = FISH.replace("@PATHS@", paths).replace("@SANDBOXES@", SANDBOXES)
    return head + "".join(f"{line}\n" for command in top.walk() for line in lines(command))
