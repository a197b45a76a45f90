"""The app's routes. Each returns a status and a JSON value."""

from collections.abc import Callable
from typing import Any

from request import Request


def hello(request: Request) -> tuple[int, Any]:
    return 200, {"message": "Nothing has been built yet."}


ROUTES: dict[str, Callable[[Request], tuple[int, Any]]] = {
    "GET /api/hello": hello,
}
