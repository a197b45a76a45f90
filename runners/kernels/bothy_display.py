"""Values and exceptions as the kernel's events."""

from __future__ import annotations

import base64
import math
import numbers
import pprint
import sys
import traceback
from collections.abc import Callable
from typing import Any

DEPTH_MAX = 100
CELLS_MAX = 100_000  # of `data` or `json`
CHART = "application/x-chart+json"
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    CHART: "chart",
}

send: Callable[[dict[str, Any]], None] = print  # until the kernel sets it


def plain(value: Any, strict: bool = False) -> Any:
    """`value` as strict JSON can hold it, or None if it is too large or, if `strict`, not JSON."""
    room = CELLS_MAX if strict else math.inf

    def convert(item: Any, depth: int) -> Any:
        nonlocal room
        room -= 1
        if room < 0 or depth > DEPTH_MAX:
            raise OverflowError
        if item is None or isinstance(item, bool):
            return item
        if isinstance(item, str):
            return item.encode(errors="backslashreplace").decode()
        if isinstance(item, numbers.Integral):
            return int(item) if int(item).bit_length() < 64 else str(item)
        if isinstance(item, numbers.Real):
            return float(item) if math.isfinite(item) else None
        if isinstance(item, dict):
            return {
                convert(str(key).replace("\0", ""), depth): convert(each, depth + 1)
                for key, each in item.items()
            }
        if isinstance(item, (list, tuple)):
            return [convert(each, depth + 1) for each in item]
        if strict:
            raise TypeError
        if isinstance(item, bytes):
            return base64.b64encode(item).decode()
        if type(item).__name__ in ("NAType", "NaTType"):
            return None
        return item.isoformat() if hasattr(item, "isoformat") else convert(str(item), depth)

    try:
        return convert(value, 0)
    except (OverflowError, TypeError, ValueError):
        return None


def is_a(value: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def ask(value: object, method: str, **options: object) -> Any:
    if isinstance(value, type) or not callable(getattr(type(value), method, None)):
        return None
    answer = getattr(value, method)(**options)
    return answer[0] if isinstance(answer, tuple) else answer


def bundle_of(value: object) -> dict[str, Any]:
    """What IPython's formatters would give, for where there is no IPython."""
    bundle = dict(ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for kind, name in FORMATS.items():
        if kind not in bundle and (content := ask(value, f"_repr_{name}_")) is not None:
            bundle[kind] = content
    nested = type(value) in (dict, list, tuple, set)
    bundle.setdefault(
        "text/plain", pprint.pformat(value, sort_dicts=False) if nested else repr(value)
    )
    return bundle


def show(bundle: dict[str, Any], value: object = None, main: bool = False) -> None:
    if is_a(value, "matplotlib.figure", "Figure"):
        import bothy_figures

        bundle = {**bundle, **bothy_figures.bundle_of(value)}
    event: dict[str, Any] = {"type": "result", "is_main_result": main}
    for kind, content in bundle.items():
        into = event if kind in FORMATS else event.setdefault("extra", {})
        into[FORMATS.get(kind, kind)] = plain(content)
    known: Any = value
    if isinstance(value, str):
        event["text"] = plain(value)
    elif isinstance(value, (dict, list)) and "json" not in event:
        event["json"] = plain(value, strict=True)
    elif is_a(value, "pandas", "DataFrame") and known.size <= CELLS_MAX:
        event["data"] = plain({str(name): column.tolist() for name, column in known.items()})
    send({name: content for name, content in event.items() if content is not None})


def show_figures() -> None:
    if figures := sys.modules.get("bothy_figures"):
        figures.show_the_rest()


def show_error(error: BaseException, lines: list[str] | None = None) -> None:
    if lines is None:
        report = traceback.TracebackException.from_exception(error)
        frames = [frame for frame in report.stack if frame.filename != "<kernel>"]
        own = [at for at, frame in enumerate(frames) if frame.filename.startswith("<cell")]
        report.stack[:] = frames[own[0] :] if own else []
        lines = list(report.format())
    try:
        value = str(error)
    except Exception:
        value = "<unprintable>"
    fields = {"name": type(error).__name__, "value": value, "traceback": "".join(lines)}
    send(plain({"type": "error", **fields}))
