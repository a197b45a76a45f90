"""What `make install` leaves. scripts/test-install tries the package, which takes minutes."""

import contextlib
import os
import re
import secrets
import socket
import subprocess

import pytest

from harness import BUILD, ROOT, WAIT, Account, slow

BASH = r"""
source "$1/share/bash-completion/completions/bothy"
read -ra COMP_WORDS <<<"$2"
[[ $2 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_bothy
printf '%s\n' "${COMPREPLY[@]}"
"""
FISH = "source $argv[1]/share/fish/vendor_completions.d/bothy.fish; complete -C $argv[2]"
# zsh completes only at a terminal. This types the line at one, and has it tell what it would offer.
ZSH = r"""
zmodload zsh/zpty
cat >$HOME/.zshrc <<'END'
fpath=($PREFIX/share/zsh/site-functions $fpath)
autoload compinit && compinit -u
compadd() {
    local -a found
    (( ${@[(I)-[OAD]*]} )) || { builtin compadd -O found "$@"; print -l -- $found >>~/offered }
    builtin compadd "$@"
}
finish() { exit }
zle -N finish && bindkey '^X' finish
END
: >$HOME/offered
export PREFIX=$1
zpty shell zsh -di
zpty -r shell prompt $'*\e\\[\\?2004h*'
zpty -wn shell "$2"$'\t\C-x'
zpty -r shell >/dev/null
cat $HOME/offered
"""
SHELLS = {
    "bash": ["bash", "-c", BASH, "-"],
    "fish": ["fish", "--no-config", "-c", FISH],
    "zsh": ["zsh", "-fc", ZSH, "-"],
}


def install(prefix, *flags, **env):
    command = [ROOT / "packaging/install", *flags, BUILD, prefix]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, check=False
    )


def files(directory):
    return {path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir()}


@pytest.fixture(scope="module")
def installed():
    with contextlib.closing(Account()) as account:
        account.prefix = account.home / "prefix"
        account.programs = account.prefix / "bin"
        done = install(account.prefix)
        assert done.returncode == 0, done.stderr
        yield account


@slow
def test_it_repairs_an_installed_example(installed):
    done = installed("repair", installed.prefix / "share/bothy/examples/delivery-quote")
    assert done.returncode == 0, done.stderr
    assert "+++ b/quote.js" in done.stdout
    assert (installed.prefix / "share/bothy/coding-clis/Dockerfile").is_file()
    assert all(path.resolve().is_relative_to(installed.prefix) for path in files(installed.prefix))


def test_the_apparmor_profile_names_the_installed_jail(installed):
    programs = installed.prefix / "libexec/bothy"
    profile = subprocess.check_output([programs / "allow-userns", "--print"], text=True)
    assert f'"{programs}/bothy-jail"' in profile


def test_every_command_has_a_sound_page_with_its_flags(installed):
    pages = installed.prefix / "share/man/man1"
    names = re.findall(r"^  (\S+) +[A-Z]", installed("--help").stdout, re.MULTILINE)
    assert {page.stem for page in pages.iterdir()} == {"bothy", *(f"bothy-{n}" for n in names)}
    for words in [*([name] for name in names), ["app", "start"], ["agent", "create"]]:
        page = (pages / f"bothy-{words[0]}.1").read_text().replace("\\-", "-")
        for flag in re.findall(r"^  (--\S+)", installed(*words, "--help").stdout, re.MULTILINE):
            assert f"\\fB{flag}\\fR" in page, (words, flag)
    groff = ["groff", "-man", "-ww", "-z", "-Tutf8", *pages.iterdir()]
    assert subprocess.check_output(groff, stderr=subprocess.STDOUT, text=True) == ""


@pytest.mark.parametrize("shell", SHELLS)
def test_completions(installed, server, shell):
    name = f"tab-{secrets.token_hex(4)}"
    box = server.create(name=name)
    env = {"HOME": installed.home, "PATH": f"{installed.programs}:/usr/bin:/bin", "TERM": "xterm"}
    for line, wanted in {
        "bothy check": {"checkpoint"},
        "bothy app st": {"start", "status", "stop"},
        "bothy app start --hea": {"--health"},
        "bothy key rev": {"revoke"},
        "bothy run --timeout 5 --network p": {"public"},
        f"bothy exec {name[:-1]}": {name},
        f"bothy app ls --json {name[:-1]}": {name},
    }.items():
        command = [*SHELLS[shell], installed.prefix, line]
        offered = subprocess.check_output(
            command, env=env | server.client_env, cwd=installed.tmp, text=True, timeout=WAIT
        )
        assert set(re.findall(r"^[^\s=]+", offered, re.MULTILINE)) == wanted, line
    box.delete()


def test_a_staged_install_names_the_real_prefix_and_can_be_removed(tmp_path):
    other = tmp_path / "opt/x/share/man/man1/other.1"
    other.parent.mkdir(parents=True)
    other.touch()
    assert install("/opt/x/", DESTDIR=str(tmp_path)).returncode == 0
    unit = (tmp_path / "opt/x/lib/systemd/system/bothy.service").read_text()
    assert "\nExecStart=/opt/x/bin/bothy serve\n" in unit
    assert install("/opt/x", "--remove", DESTDIR=str(tmp_path)).returncode == 0
    assert files(tmp_path) == {other}


@pytest.mark.parametrize("prefix", ["relative", "/a b", "/a%n", "/a|b"])
def test_an_unfit_prefix_is_refused(tmp_path, prefix):
    done = install(prefix, DESTDIR=f"{tmp_path}/")
    assert (done.returncode, files(tmp_path)) == (2, set())
    assert "absolute path" in done.stderr


def test_a_service_manager_hears_of_readiness_and_its_stop_drains(start_server):
    name = f"bothy-test-{secrets.token_hex(8)}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(WAIT)
        server = start_server(env={"NOTIFY_SOCKET": f"@{name}"})
        assert manager.recv(100) == b"READY=1"
    assert server.stop() == 0
    assert "drained" in server.log
