"""Building images from Dockerfiles."""

import gzip
import json
import os
import re

import pytest

import host
from harness import events, eventually, needs_root, slow
from imaging import (
    PASSWD,
    busybox,
    directory,
    hard_link,
    image_path,
    imported,
    layers_on_disk,
    member,
    run_once,
    symlink,
    tar,
    tar_of,
    write_tree,
)

BASE = tar(
    *busybox(),
    member("etc/passwd", PASSWD),
    member("etc/group", b"staff:x:50:\n"),
    directory("usr/lib"),
    symlink("lib", "usr/lib"),
)


@pytest.fixture(scope="module", autouse=True)
def base(server):
    imported(server, "base", BASE)


@pytest.fixture
def build(server, bothy):
    def run(dockerfile, *flags, files=None, on=server, name="built"):
        context = write_tree(bothy.home / "context", {"Dockerfile": dockerfile, **(files or {})})
        return bothy("image", "build", name, context, "--json", *flags, env=on.client_env)

    return run


def made(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def cached_steps(result):
    return re.findall(r"step (\d+)/.*\(cached\)", result.stderr)


@needs_root
def test_every_instruction(server, build):
    dockerfile = r"""# syntax=docker/dockerfile:1
ARG BASE=base
ARG EARLY=early
from ${BASE} AS only
ARG EARLY
ARG GIVEN=default OTHER
ENV A="one two" B=a\ b \
    # a comment within

    C='$A' PATH=/app:$PATH
ENV OLD the rest of ${A:-x} ${NONE:-y}${A:+z}
LABEL "org.name"="a b" version=1
EXPOSE 80 53/udp
WORKDIR /srv
WORKDIR app
RUN echo "$EARLY $GIVEN $OTHER" > args && echo to stdout && echo to stderr >&2
RUN ["touch", "$A"]
COPY --chown=app:staff --chmod=640 a.txt owned
RUN <<EOF
# not a comment of ours
echo $((1<<2)) > script
EOF
RUN cat <<-"END" > document
	$A
	END
RUN <<EOF
#!/bin/awk -f
BEGIN { print "awk" > "interpreted" }
EOF
SHELL ["/bin/env", "VIA=shell", "sh", "-c"]
USER app
RUN id -u > /tmp/who; echo $VIA >> /tmp/who
ENTRYPOINT ["/bin/sh"]
CMD exit
"""
    flags = ["--build-arg", "GIVEN=given", "--build-arg=OTHER=a=b"]
    result = build(dockerfile, *flags, files={"a.txt": "a"})
    shell = ["/bin/env", "VIA=shell", "sh", "-c"]
    path = "/app:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    old = "the rest of one two yz"
    assert made(result)["config"] == {
        "env": {"A": "one two", "B": "a b", "C": "$A", "PATH": path, "OLD": old},
        "labels": {"org.name": "a b", "version": "1"},
        "ports": {"80/tcp": {}, "53/udp": {}},
        "workdir": "/srv/app",
        "user": "app",
        "shell": shell,
        "entrypoint": ["/bin/sh"],
        "cmd": [*shell, "exit"],
    }
    assert {"to stdout", "to stderr"} <= set(result.stderr.splitlines())
    script = "cat args '$A' script document interpreted /tmp/who; echo $GIVEN."
    script += "; stat -c '%u:%g %a' owned /workspace"
    assert run_once(server, "built", script).splitlines() == [
        *("early given a=b", "4", "$A", "awk", "1234", "shell", "."),
        *("1234:50 640", "1234:2345 755"),
    ]


def test_copy_places_files_as_docker_does(server, build, bothy):
    files = {
        **{name: name for name in ("a.txt", "b.txt", "d/e/f", "root/lib/so", "with space")},
        "pack.tgz": gzip.compress(tar(member("in/pack", b"x"))),
    }
    context = write_tree(bothy.home / "context", files)
    (context / "link").symlink_to("a.txt")
    (context / "d/link").symlink_to("/etc/passwd")
    (context / "empty").mkdir()
    dockerfile = """FROM base
WORKDIR /out
COPY a.txt renamed
COPY a.txt slash/
COPY b.txt slash
COPY none* *.txt ./many/
COPY d tree
COPY empty empty
COPY link .
COPY ["with space", "/out/with space"]
COPY root /
ADD pack.tgz a.txt added/
COPY pack.tgz copied/
"""
    made(build(dockerfile))
    script = "find . -type f | sort; ls -d empty; cat link /usr/lib/so; readlink tree/link"
    assert run_once(server, "built", script).splitlines() == [
        *("./added/a.txt", "./added/in/pack", "./copied/pack.tgz", "./link", "./many/a.txt"),
        *("./many/b.txt", "./renamed", "./slash/a.txt", "./slash/b.txt", "./tree/e/f"),
        *("./with space", "empty", "a.txtroot/lib/so/etc/passwd"),
    ]


def test_many_sources_keep_their_order_however_they_are_grouped(server):
    dockerfile = b"FROM base\nCOPY --chmod=640 a b l c d/* e/* t z /to/"
    members = [member(name, name.encode()) for name in ("z", "t/1", "./b", "d/c", "a", "tt/3")]
    members += [member("c", b"c"), member("e/c", b"e/c"), member("t/2", b"t/2"), symlink("l", "z")]
    context = tar(*members, member("a", b"again"), member("Dockerfile", dockerfile))
    assert b"event: image" in server.request("POST", "/v1/images/many/build", context).body
    listed = run_once(server, "many", "cd /to; stat -c %a * | uniq; grep . *").split()
    assert listed == ["640", "1:t/1", "2:t/2", "a:again", "b:./b", "c:e/c", "l:z", "z:z"]


def build_from(server, dockerfile, *members):
    body = tar(member("Dockerfile", dockerfile.encode()), *members)
    response = server.request("POST", "/v1/images/built/build", body, timeout=60)
    return dict(events(response.body.splitlines()))


def test_a_hard_link_is_copied_without_the_directory_of_its_file(server):
    others = [member("b/x", b"other"), hard_link("b/c/y", "./a/x"), hard_link("b/z", "b/x")]
    for text in "first", "second":  # and the cache knows of that file
        file = member("a/x", text.encode())
        assert "image" in build_from(server, "FROM base\nCOPY b /to", file, *others)
        assert run_once(server, "built", "cat /to/x /to/c/y /to/z") == f"other{text}other"


def test_links_do_not_multiply_a_context_past_its_limit(start_server):
    server = start_server(settings={"max_upload_mb": 1})
    files = [member("big", bytes(600_000)), symlink("l1", "big"), symlink("l2", "big")]
    assert "image" in build_from(server, "FROM scratch\nCOPY l1 /to/", *files)
    refusal = build_from(server, "FROM scratch\nCOPY l* /to/", *files)["error"]
    assert "come to more than the limit" in str(refusal)


@slow
def test_matching_sources_takes_only_so_long(server):
    files = [member(f"{'a' * 90}{i}") for i in range(20_000)]
    refusal = build_from(server, f"FROM scratch\nCOPY {'*x ' * 300_000}/to/", *files)["error"]
    assert "took over 10 s" in str(refusal)


def test_dockerignore(server, build):
    kept = ["a.py", "docs/keep/this.md", "src/b.py", "src/build/x", "src/deep.md"]
    left = [".git/HEAD", "a.md", "build/x", "docs/other", "src/deep/c.pyc", "d.pyc", "e/f.log"]
    patterns = "\ufeff# a.py\r\n.*\r\n/build/\n*.md\n**/*.pyc\n **.log \ndocs\n!docs/keep\nDocker*"
    files = {".dockerignore": patterns, **dict.fromkeys(kept + left, "")}
    made(build("FROM base\nCOPY . /c\n", files=files))
    found = run_once(server, "built", "cd /c; find . -type f | sort")
    assert found.split() == [f"./{name}" for name in kept]
    assert ".dockerignore leaves it out" in build("FROM base\nCOPY a.md /\n").stderr


def test_steps_are_cached_by_parent_instruction_and_content(server, build, bothy):
    dockerfile = "FROM base\nARG N=1\nRUN echo first\nCOPY f /\nRUN cat /f > /g\n"
    first = made(build(dockerfile, files={"f": "1"}))
    os.utime(bothy.home / "context/f", (1, 1))
    again = build(dockerfile)
    assert (cached_steps(again), made(again)["id"]) == (["3", "4", "5"], first["id"])
    assert cached_steps(build(dockerfile, files={"f": "2"})) == ["3"]
    assert run_once(server, "built", "cat /g") == "2"
    (bothy.home / "context/f").chmod(0o755)
    assert cached_steps(build(dockerfile)) == ["3"]
    assert cached_steps(build(dockerfile, "--no-cache")) == []
    assert cached_steps(build(dockerfile, "--build-arg", "N=2")) == []
    assert "has no ARG M" in build(dockerfile, "--build-arg", "M=2").stderr


def test_a_failed_step_fails_the_build_and_keeps_the_old_image(server, build):
    old = made(build("FROM base\n"))
    dockerfile = "FROM base\nRUN echo kept\n\nRUN echo why >&2; kill -9 $$\nRUN echo never\n"
    result = build(dockerfile)
    assert (result.returncode, json.loads(result.stdout)["code"]) == (1, "failed")
    assert result.stderr.endswith("why\nbothy: Dockerfile:4: the command exited with 137\n")
    assert server.request("GET", image_path("built")).json() == old
    assert cached_steps(build(dockerfile)) == ["2"]


@pytest.mark.parametrize(
    ("dockerfile", "message"),
    [
        ("", "1: there is no FROM"),
        ("RUN x\n", "1: only ARG may come before FROM"),
        ("# escape=`\nFROM base", "1: only \\ is supported"),
        ("FROM base\nRUN a \\\n b\nVOLUME /x", "4: VOLUME is not supported"),
        ("FROM base\nFROM base", "2: a second FROM"),
        ("FROM base\nCOPY --from=x a b", "2: COPY --from is not supported"),
        ("FROM base\nRUN --mount=type=cache x", "2: RUN --mount is not supported"),
        ("FROM base\nADD http://127.0.0.1/a /", "2: ADD takes only files of the context"),
        ("FROM base\nRUN cat <<EOF\nx", "2: no line EOF ends"),
        ("FROM base\nCOPY <<EOF /a\nEOF", "2: only RUN takes a here-document"),
        ("FROM base\nUSER", "2: USER needs an argument"),
        ("FROM absent", "1: there is no image named absent"),
        ("FROM base\nENV A", '2: "A" is not NAME=value'),
        ("FROM base\nENV A='b", "2: a ' is not closed"),
        ("FROM base\nENV A=${B%c}", "2: cannot expand ${B%c}"),
        ("FROM base\nEXPOSE http", '2: "http" is not a port'),
        ("FROM base\nSHELL sh", "2: SHELL takes a JSON array"),
        ("FROM base\nCOPY ../../etc/passwd /", "2: ../../etc/passwd is not in the context"),
        ("FROM base\nCOPY none* /", "2: no source is in the context"),
        ("FROM base\nCOPY --chmod=u+x Dockerfile /", "2: --chmod takes an octal mode"),
        ("FROM base\nENV A=0123456789\n" + "ENV A=$A$A$A$A\n" * 20, "9: a word"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_built_names_its_line(build, dockerfile, message):
    result = build(dockerfile)
    assert result.returncode != 0
    assert f"bothy: Dockerfile:{message}" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dockerfile_from_windows(server, build, encoding):
    made(build("FROM base\r\nRUN echo é \\\r\n  b > /f\r\n".encode(encoding)))
    assert run_once(server, "built", "cat /f") == "é b\n"


def test_from_scratch_and_from_a_built_image(server, build):
    dockerfile = 'FROM scratch\nADD root.tar /\nENV A=1\nRUN ["touch", "/tmp/made"]\n'
    made(build(dockerfile, "--start", "echo $A >> /log", files={"root.tar": BASE}, name="parent"))
    made(build("FROM parent\nRUN test ! -e /log && rm /tmp/made && mv /usr /moved\nENV A=${A}2\n"))
    assert server.request("DELETE", image_path("parent")).status == 204
    assert run_once(server, "built", "cat /log; ls /tmp /moved") == "12\n/moved:\nlib\n\n/tmp:\n"


@needs_root
def test_layers_on_the_host_image_change_its_usr(server, build):
    dockerfile = """FROM host
COPY --chmod=755 tool /usr/local/bin/
RUN rm /usr/bin/yes && mv /usr/share/misc /usr/share/moved && echo etc > /etc/new
RUN tool > /usr/said
USER user
"""
    assert made(build(dockerfile, files={"tool": "#!/bin/sh\necho tool\n"}))["on_host"]
    script = "id -un; cat /usr/said /etc/new; ls /usr/bin/yes /usr/share/misc; ls /usr/share/moved"
    expected = ["user", "tool", "etc", *os.listdir("/usr/share/misc")]
    assert sorted(run_once(server, "built", script).split()) == sorted(expected)


def test_layers_have_a_limit(server, build):
    steps = [f"RUN echo {n} >> /count\n" for n in range(62)]
    assert made(build("FROM base\n" + "".join(steps[:61])))["layers"] == 64
    assert run_once(server, "built", "wc -l < /count") == "61\n"
    assert "may have 64 layers" in build("FROM base\n" + "".join(steps)).stderr


def test_a_step_ends_with_its_command(server, build):
    made(build("FROM base\nRUN sleep 4244 & echo left > /f\n"))
    assert not host.processes_with("sleep\x004244")


def test_a_client_that_leaves_ends_the_build(start_server):
    server = start_server()
    context = tar_of({"Dockerfile": b"FROM host\nRUN echo going; sleep 4243"})
    with server.stream("POST", image_path("left") + "/build", context) as response:
        assert ("stdout", b"going\n") in events(response)
    eventually(lambda: not layers_on_disk(server) and not host.awake(server))
    assert server.request("GET", image_path("left")).status == 404


def test_an_ordinary_users_server_builds(start_server, build):
    server = start_server(ordinary=True)
    imported(server, "base", BASE)
    steps = "COPY --chown=app f /d/\nUSER app\nRUN rm -r /usr; mkdir /usr; id -u >/id"
    made(build(f"FROM base\n{steps}", files={"f": "f"}, on=server))
    assert run_once(server, "built", "ls /usr; cat /d/f /id") == "f1000\n"
    made(build("FROM host\nRUN echo opt > /opt/f", on=server))
    assert run_once(server, "built", "cat /opt/f") == "opt\n"
