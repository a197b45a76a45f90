"""The command line's HTTP client, against a scripted server: TLS, and answers that go wrong."""

import contextlib
import http.server
import ssl
import subprocess
import threading

import pytest

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nProcess-Id: p1\r\n\r\n"
OUTPUT = b"event: stdout\ndata: aGkK\n\n"
EXIT = b'event: exit\ndata: {"exit_code":3}\n\n'


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.server.seen.append(f"{self.command} {self.path}")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                self.rfile.read(size + 2)
            self.rfile.readline()
        if self.path.endswith("/exec"):
            for byte in self.server.exec_answer:  # in as many pieces as can be
                self.wfile.write(bytes([byte]))
        else:
            body = self.server.json_answer
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    do_POST = do_DELETE = answer


@contextlib.contextmanager
def scripted(exec_answer, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.exec_answer = [], exec_answer
        server.json_answer = b'{"id":"box"}'
        server.handle_error = lambda *_: None  # the client hangs up on a bad answer
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run(bothy, url, **env):
    return bothy("run", "true", env={"BOTHY_URL": url, "BOTHY_API_KEY": "key", **env})


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (HEAD + OUTPUT + EXIT, 3, ""),
        (HEAD + (b": hi\n\nevent: new\ndata:\n\n" + OUTPUT + EXIT).replace(b"\n", b"\r\n"), 3, ""),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + HEAD + OUTPUT + EXIT, 3, ""),
        (HEAD + b'event: exit\ndata: {"exit_code":139,"signal":"SIGSEGV"}\n\n', 139, "by SIGSEGV"),
        (HEAD + OUTPUT, 125, "exit status was lost"),
        (HEAD + EXIT[:-1], 125, "exit status was lost"),
        (HEAD + b"event: exit\ndata: {}\n\n", 125, "no valid exit code"),
        (HEAD + b'event: exit\ndata: {"exit_code":256}\n\n', 125, "no valid exit code"),
        (HEAD + b'event: error\ndata: {"error":"it\\u001bbroke"}\n\n', 125, "it?broke"),
        (HEAD + b"event: stdout\ndata: !\n\n" + EXIT, 125, "base64"),
        (b'HTTP/1.1 503 Busy\r\n\r\n{"error":"no room"}', 125, "no room"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n<html>", 125, "status 502"),
        (b"SSH-2.0\r\n", 125, "not valid HTTP"),
        (b"", 125, "closed the connection"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_answers(bothy, answer, status, message):
    with scripted(answer) as server:
        done = run(bothy, f"http://127.0.0.1:{server.server_port}/under/")
    assert done.returncode == status
    assert message in done.stderr
    if status == 3:
        assert (done.stdout, done.stderr) == ("hi\n", "")
    assert "DELETE /under/v1/sandbox/box" in server.seen


def test_an_answer_may_have_more_values_than_a_request(bothy):
    with scripted(HEAD + EXIT) as server:
        server.json_answer = b'{"id":"box","more":[%snull]}' % (b"null," * 1_000_000)
        done = run(bothy, f"http://127.0.0.1:{server.server_port}")
    assert (done.returncode, done.stderr) == (3, "")


@pytest.mark.parametrize(
    "url", ["127.0.0.1:1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x", "http://a:b@[::1]"]
)
def test_malformed_url(bothy, url):
    done = run(bothy, url)
    assert done.returncode == 2
    assert "BOTHY_URL: the URL must have the form" in done.stderr


def test_key_cannot_add_a_header(bothy):
    with scripted(b"") as server:
        done = run(bothy, f"http://127.0.0.1:{server.server_port}", BOTHY_API_KEY="a\r\nB: c")
    assert (done.returncode, server.seen) == (2, [])


def test_server_that_is_gone(bothy):
    with scripted(b"") as server:
        url = f"http://127.0.0.1:{server.server_port}"
    done = run(bothy, url)
    assert done.returncode == 125
    assert "Connection refused" in done.stderr


@pytest.mark.parametrize(
    ("name", "host", "trusted", "refusal"),
    [
        ("DNS:localhost", "localhost", True, None),
        ("IP:127.0.0.1", "127.0.0.1", True, None),
        ("DNS:localhost", "localhost", False, "self-signed"),
        ("DNS:other.invalid", "localhost", True, "hostname mismatch"),
        ("DNS:localhost", "127.0.0.1", True, "IP address mismatch"),
    ],
)
def test_https(bothy, tmp_path, name, host, trusted, refusal):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", f"subjectAltName={name}", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with scripted(HEAD + OUTPUT + EXIT, tls) as server:
        url = f"https://{host}:{server.server_port}"
        done = run(bothy, url, SSL_CERT_FILE=certificate if trusted else None)
    if refusal:
        assert (done.returncode, server.seen) == (125, [])
        assert refusal in done.stderr
    else:
        assert (done.returncode, done.stdout, done.stderr) == (3, "hi\n", "")
