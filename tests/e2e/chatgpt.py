"""A scripted ChatGPT backend at /codex, and its token server at /token, as Codex expects them."""

import base64
import contextlib
import json
import secrets
import threading
import time
from http.server import ThreadingHTTPServer

from provider import Provider, Seen, equip, responses


@contextlib.contextmanager
def serve(handler):
    """On loopback. Yields the server, which has a `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield equip(server)
        finally:
            server.shutdown()


def jwt(**claims):
    body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"e30.{body}.{secrets.token_hex(8)}"


class Login:
    """One account's tokens. Only the latest of each kind works."""

    def __init__(self, account, lifetime):
        self.account, self.issued = account, []
        self.renewals, self.renewal_status, self.banned = 0, 200, False
        self.issue(lifetime)

    def issue(self, lifetime):
        self.expires = int(time.time()) + lifetime
        self.access, self.refresh = jwt(exp=self.expires), "rt_" + secrets.token_hex(16)
        self.issued += [self.access, self.refresh]
        about = {"https://api.openai.com/auth": {"chatgpt_account_id": self.account}}
        self.tokens = {"access_token": self.access, "refresh_token": self.refresh}
        self.tokens["id_token"] = jwt(**about)

    def auth_json(self):
        whole = {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": self.tokens}
        return json.dumps(whole, indent=2)

    def accepts(self, authorization):
        current = authorization == f"Bearer {self.access}" and time.time() < self.expires
        return current and not self.banned

    def check_hidden(self, *texts):
        assert not [token for token in self.issued for text in texts if token in text]


class ChatGPT(Provider):
    """Its server needs `logins`, by account."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/token":
            return self.renew(body)
        self.server.seen.append(Seen(self.path, self.headers, body))
        login = self.server.logins.get(",".join(self.headers.get_all("ChatGPT-Account-ID", [])))
        if not login or not login.accepts(",".join(self.headers.get_all("Authorization", []))):
            return self.send_whole(401, {"detail": "Unauthorized"})
        if self.path != "/codex/responses" or "max_output_tokens" in body:
            return self.send_whole(400, {"detail": "Unsupported parameter: max_output_tokens"})
        return self.send_events(self.events(body), {})

    def events(self, body):
        text = body.get("metadata", {}).get("script", {}).get("text", "hi")
        return responses(text, [7, 5, 3, 2], body)[1]

    def send_header(self, keyword, value):
        if value != "text/event-stream":
            super().send_header(keyword, value)

    def renew(self, body):
        for login in self.server.logins.values():
            if body["refresh_token"] in login.issued:
                login.renewals += 1
                good = body["refresh_token"] == login.refresh and body["client_id"]
                status = login.renewal_status if good else 401
                if status == 200 and body["grant_type"] == "refresh_token":
                    login.issue(3600)
                    return self.send_whole(200, login.tokens)
                return self.send_whole(status, {"error": {"message": body["refresh_token"]}})
        return self.send_whole(401, {"error": {"code": "refresh_token_invalidated"}})
