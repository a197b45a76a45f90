"""What a route is given."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Request:
    params: dict[str, str]  # the path's `:name` parts
    query: dict[str, str]
    body: Any  # the request's JSON, or None
