"""What passes through a preview, and what does not."""

import base64
import contextlib
import http.client
import os
import random
import threading

import pytest

from harness import eventually
from previewing import Visitor, read_all, read_until, saying, start_app

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
EMPTY = b"Content-Length: 0\r\n\r\n"
UPGRADE = ("GET /upgrade HTTP/1.1", "Connection: keep-alive, Upgrade", "Upgrade: echo")


@pytest.fixture(scope="module")
def app(server):
    sandbox = server.create()
    start_app(sandbox)
    yield sandbox
    sandbox.delete()


@pytest.fixture(scope="module")
def visitor(server, app):
    return Visitor(server, app.post("/ports", port=8000))


@pytest.mark.parametrize("path", ["/", "/v1/sandbox", "/health", "/a%2fb/../c?x=%20&y", "/a?"])
def test_every_path_is_the_apps(visitor, path):
    assert visitor.request(path=path).json()["line"] == f"GET {path} HTTP/1.1"


def test_the_app_sees_localhost_and_is_told_the_rest(visitor):
    seen = visitor.seen(
        Origin=visitor.url,
        Referer=f"{visitor.url}/a?b",
        X_Forwarded_For="192.0.2.1",
        X_Forwarded_Host="forged",
        Forwarded="host=forged",
        Connection="X-Hop, Host",
        X_Hop="1",
    )
    assert seen == {
        "accept-encoding": "identity",
        "host": "localhost:8000",
        "origin": "http://localhost:8000",
        "referer": "http://localhost:8000/a?b",
        "x-forwarded-for": "192.0.2.1, 127.0.0.1",
        "x-forwarded-host": visitor.host,
        "x-forwarded-proto": "http",
    }
    for foreign in ("http://other.test", f"{visitor.url}0", "null"):
        assert visitor.seen(Origin=foreign)["origin"] == foreign


def test_keep_host_and_a_server_on_ipv6_loopback(server, app):
    start_app(app, 81, "::1")
    visitor = Visitor(server, app.post("/ports", port=81, keep_host=True))
    seen = visitor.seen(Origin=visitor.url)
    assert (seen["host"], seen["origin"]) == (visitor.host, visitor.url)


def test_keys_and_the_consoles_cookies_stay_out(server, visitor):
    def forms(key):
        basic = [base64.b64encode(pair.encode()).decode() for pair in (f"me:{key}", f"{key}:")]
        return [key, f"Bearer {key}", f"bearer  {key}", *(f"Basic {each}" for each in basic)]

    for value in forms(server.key) + forms(server.tenant("previews").key):
        seen = visitor.seen(Authorization=value, X_API_Key=value)
        assert not {"authorization", "x-api-key"} & set(seen), value
    for value in forms("the-apps-own") + forms("e2b_" + "0" * 40):
        seen = visitor.seen(Authorization=value, X_API_Key=value)
        assert (seen["authorization"], seen["x-api-key"]) == (value, value)
    cookies = "bothy_lab=1; a=bothy_2;__Host-bothy=3; BOTHY_x=4; b=5"
    assert visitor.seen(Cookie=cookies)["cookie"] == "a=bothy_2; b=5"
    assert "cookie" not in visitor.seen(Cookie="bothy_session=1")


@pytest.mark.parametrize(
    ("name", "sent", "expected"),
    [
        ("Set-Cookie", "a=1; Path=/; HttpOnly", "a=1; Path=/; HttpOnly"),
        ("Set-Cookie", "domain=1; dOmAiN = .localhost;Secure;Domain=x", "domain=1; Secure"),
        ("Set-Cookie", "bothy_session=1", None),
        ("Set-Cookie", "= __host-bothy=1", None),
        ("Clear-Site-Data", '"cookies"', None),
        ("Bothy-Preview", "not_found", None),
        ("Location", "http://localhost:8000/in?a", "URL/in?a"),
        ("Location", "http://127.0.0.1:8000", "URL"),
        ("Location", "http://localhost:80001/", "http://localhost:80001/"),
        ("X-Empty", "", ""),
    ],
)
def test_a_reply_speaks_only_for_its_own_host(visitor, name, sent, expected):
    response = visitor.request(path=saying(OK + f"{name}: {sent}\r\n".encode() + EMPTY))
    assert response.status == 200
    assert response.headers[name] == (expected and expected.replace("URL", visitor.url))


@pytest.mark.parametrize(
    ("method", "reply", "close", "status", "body", "length"),
    [
        ("GET", b"HTTP/1.0 200 OK\r\n\r\nto the end", True, 200, b"to the end", None),
        ("GET", b"HTTP/1.1 418\r\nContent-Length: 2\r\n\r\nhi", False, 418, b"hi", "2"),
        ("GET", CHUNKED + b"1;x=y\r\na\r\n2\r\nbc\r\n0\r\nT: 1\r\n\r\n", False, 200, b"abc", None),
        ("GET", OK + b"Content-Length: 1\r\n\r\na" + OK + EMPTY, False, 200, b"a", "1"),
        ("GET", b"HTTP/1.1 100 Continue\r\n\r\n" + OK + EMPTY, False, 200, b"", "0"),
        ("GET", b"HTTP/1.1 204 No Content\r\n\r\n", False, 204, b"", None),
        ("GET", b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", False, 304, b"", "9"),
        ("HEAD", OK + b"Content-Length: 9\r\n\r\n", False, 200, b"", "9"),
        ("HEAD", OK + b"Content-Length: 2\r\n\r\nno", False, 200, b"", "2"),
        ("HEAD", CHUNKED, False, 200, b"", None),
    ],
)
def test_framings_leave_the_connection_fit(
    server, visitor, method, reply, close, status, body, length
):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request(method, saying(reply, close), headers={"Host": visitor.host})
    response = connection.getresponse()
    assert (response.status, response.read()) == (status, body)
    assert (response.headers["Content-Length"], response.will_close) == (length, False)
    connection.request("GET", "/next", headers={"Host": visitor.host})
    assert b"GET /next" in connection.getresponse().read()
    connection.close()


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        OK + b"Half: a hea",
        OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        OK + b"Content-Length: 0\r\n: nameless\r\n\r\n",
        OK + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        OK + b"Content-Length: 18446744073709551615\r\n\r\n",
        OK + b"Transfer-Encoding: gzip\r\n\r\n",
        OK + b"A: b\rSet-Cookie: bothy_a=1\r\n" + EMPTY,
        OK + b"Set-Cookie : bothy_a=1\r\n" + EMPTY,
        OK + b"A: b\0c\r\n" + EMPTY,
        b"HTTP/1.1 200 O\0K\r\n" + EMPTY,
        b"HTTP/1.1 099 Low\r\n" + EMPTY,
        b"HTTP/1.1 101 Unasked\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
        b"HTTP/1.1 100 Again\r\n\r\n" * 17 + OK + EMPTY,
        OK + b"A: b\r\n" * 101 + EMPTY,
        CHUNKED + b"zz\r\n",
    ],
    ids=lambda reply: repr(reply[-40:]),
)
def test_a_malformed_reply_is_a_page(visitor, reply):
    response = visitor.request(path=saying(reply, close=True))
    assert response.status == 502
    assert response.headers["Bothy-Preview"] in ("bad_reply", "hung_up")


@pytest.mark.parametrize("reply", [OK + b"Content-Length: 9\r\n\r\npart", CHUNKED + b"1\r\na\r\n"])
def test_a_part_does_not_pass_for_the_whole(visitor, reply):
    with pytest.raises(http.client.IncompleteRead):
        visitor.request(path=saying(reply, close=True))
    old = visitor.head(f"GET {saying(reply, close=True)} HTTP/1.0")
    with visitor.raw(old) as connection, pytest.raises(ConnectionResetError):
        read_all(connection)


def test_damaged_replies_give_one_well_formed_head(visitor):
    chance = random.Random(5)
    whole = CHUNKED[:-2] + b"Set-Cookie: a=1; Domain=localhost\r\nX: y\r\n\r\n1\r\na\r\n0\r\n\r\n"
    for _ in range(150):
        reply = bytearray(whole)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(reply))
            reply[at : at + chance.randint(0, 2)] = bytes([chance.choice(b"\r\n\0 \t:;1a\xff")])
        line = f"GET {saying(bytes(reply), close=True)} HTTP/1.1"
        with visitor.raw(visitor.head(line, "Connection: close")) as connection:
            first, *lines = read_all(connection).partition(b"\r\n\r\n")[0].split(b"\r\n")
        assert first.startswith(b"HTTP/1.1 "), reply
        for each in lines:
            assert b" " not in each.partition(b": ")[0], reply
            assert not set(each) & set(b"\r\n\0"), reply
            assert not (each.startswith(b"Set-Cookie:") and b"; Domain=" in each), reply


def test_connections_are_kept_and_dead_ones_replaced(visitor):
    serials = [visitor.request().json()["connection"] for _ in range(20)]
    assert len(set(serials)) < 10
    for _ in range(5):
        assert visitor.request(path=saying(OK + EMPTY, close=True)).status == 200
        assert visitor.request().status == 200


def test_a_post_is_not_sent_on_a_connection_that_has_closed(app, visitor):
    assert visitor.request(path=saying(OK + EMPTY, close=True)).status == 200
    app.exec("sleep", "0.05")
    assert visitor.request("POST", body=b"abc").json()["length"] == 3


def test_interim_replies(visitor):
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
    with visitor.raw(visitor.head(f"GET {saying(hints + OK + EMPTY)} HTTP/1.1")) as connection:
        assert b"Link: </a.css>" in read_until(connection, b"\r\n\r\n")
        assert read_until(connection, b"\r\n\r\n").startswith(OK)
        connection.sendall(
            visitor.head("PUT / HTTP/1.1", "Expect: 100-continue", "Content-Length: 2")
        )
        assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 100 ")
        connection.sendall(b"ab")
        assert b'"length": 2' in read_until(connection, b', "connection"')


@pytest.mark.concurrent
def test_both_bodies_stream_at_once(visitor):
    head = visitor.head("POST /mirror HTTP/1.1", "Transfer-Encoding: chunked")
    with visitor.raw(head) as connection:
        read_until(connection, b"\r\n\r\n")
        for event in (b"data: 1\n\n", b"data: 2\n\n"):
            connection.sendall(b"9\r\n%s\r\n" % event)
            read_until(connection, event)

        block = random.Random(1).randbytes(1 << 20)
        chunks = b"100000\r\n%s\r\n" % block * 24 + b"0\r\n\r\n"
        sender = threading.Thread(target=connection.sendall, args=[chunks])
        sender.start()
        with connection.makefile("rb") as stream:
            stream.readline()
            sizes = iter(lambda: int(stream.readline(), 16), 0)
            assert b"".join(stream.read(size + 2)[:-2] for size in sizes) == block * 24
        sender.join()
    assert visitor.request("PUT", body=block * 8).json()["length"] == 8 << 20


def test_only_the_threads_of_a_crowd_give_way(server, visitor):
    def giving_way():
        count = 0
        for thread in os.listdir(f"/proc/{server.process.pid}/task"):
            with contextlib.suppress(ProcessLookupError):
                count += os.sched_getscheduler(int(thread)) == os.SCHED_BATCH
        return count

    head = visitor.head("POST /mirror HTTP/1.1", "Transfer-Encoding: chunked")
    with contextlib.ExitStack() as stack:
        for _ in range(12):
            read_until(stack.enter_context(visitor.raw(head)), b"\r\n\r\n")
        assert giving_way() >= 4
    eventually(lambda: giving_way() == 0)


def test_a_refusal_may_come_before_the_body_is_sent(visitor):
    path = saying(b"HTTP/1.1 413 Too Large\r\n" + EMPTY, close=True)
    with visitor.raw(visitor.head(f"PUT {path} HTTP/1.1", "Content-Length: 999999")) as connection:
        assert read_all(connection).startswith(b"HTTP/1.1 413 Too Large\r\n")


def test_an_upgrade_loses_no_early_byte_and_ends_each_way_by_itself(visitor):
    with visitor.raw(visitor.head(*UPGRADE) + b"early") as connection:
        assert b"Upgrade: echo\r\n" in read_until(connection, b"\r\n\r\n")
        connection.shutdown(1)
        assert read_all(connection) == b"helloearlybye"


def test_revoking_cuts_what_is_open(server, app):
    visitor = Visitor(server, app.post("/tunnel/8000"))
    with (
        visitor.raw(visitor.head(*UPGRADE)) as upgraded,
        visitor.raw(visitor.head(f"GET {saying(CHUNKED)} HTTP/1.1")) as streaming,
    ):
        read_until(upgraded, b"hello")
        read_until(streaming, b"\r\n\r\n")
        assert app.request("DELETE", "/tunnel/8000").status == 204
        assert (read_all(upgraded), read_all(streaming)) == (b"", b"")
    assert visitor.request().status == 404
