"""A workshop's host and participants, over HTTP."""

import contextlib
import io
import tarfile

from harness import events


def files_of(directory):
    return [
        {"path": str(path.relative_to(directory)), "content": path.read_text()}
        for path in directory.rglob("*")
        if path.is_file()
    ]


class Event:
    def __init__(self, server, **fields):
        response = server.request("POST", "/v1/labs", fields)
        assert response.status == 200, response
        self.server, self.code = server, response.json()["code"]
        self.path = f"/v1/labs/{response.json()['id']}"

    def change(self, **fields):
        response = self.server.request("PATCH", self.path, fields)
        assert response.status == 200, response
        return response.json()

    def enter(self, **fields):
        browser = Browser(self.server)
        response = browser.request("POST", "enter", {"code": self.code, **fields})
        assert response.status == 200, response
        return browser


class Browser:
    """Keeps the cookie, and says where it comes from."""

    def __init__(self, server):
        self.server, self.cookie = server, None

    def options(self, headers=None):
        cookie = {"Cookie": f"a=b; {self.cookie}"} if self.cookie else {}
        return {"key": None, "headers": {"Origin": self.server.url, **cookie, **(headers or {})}}

    def request(self, method, route, body=None, headers=None):
        response = self.server.request(method, f"/lab/api/{route}", body, **self.options(headers))
        if "Set-Cookie" in response.headers:
            self.cookie = response.headers["Set-Cookie"].partition(";")[0]
        return response

    def refusal(self, *args, **options):
        response = self.request(*args, **options)
        return response.status, response.json().get("code")

    def get(self, route="workspace"):
        response = self.request("GET", route)
        assert response.status == 200, response
        return response.json()

    def app(self, name):
        return next(app for app in self.get()["apps"] if app["id"] == name)

    @contextlib.contextmanager
    def running(self, app, **settings):
        """Yields the events as they come. Leaving closes the connection."""
        path = f"/lab/api/apps/{app}/run"
        with self.server.stream("POST", path, settings, **self.options()) as response:
            assert response.status == 200, response.read()
            yield events(response)

    def run(self, app, **settings):
        """The `done` event."""
        with self.running(app, **settings) as news:
            return until(news, "done")

    def service(self, query=""):
        response = self.request("GET", f"downloads/service{query}")
        assert response.status == 200, response
        return response.body


def until(news, wanted):
    return next(data for name, data in news if name == wanted)


def members(archive):
    """The files of a downloaded service, by their paths in it."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {each.name.split("/", 2)[2]: tar.extractfile(each).read() for each in tar}
