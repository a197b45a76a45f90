"""The data behind a matplotlib figure that has been drawn, in the shapes of E2B's `chart`."""

from __future__ import annotations

import importlib
import re
from typing import Any

POINTS_MAX = 100_000
UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")

dates = importlib.import_module("matplotlib.dates")


def kind(thing: object) -> str:
    return type(thing).__name__


def label_of(artist: Any, fallback: str) -> str:
    label = artist.get_label() or "_"
    return fallback if label.startswith("_") else str(label)


def captions(axes: Any) -> dict[str, Any]:
    fields = {}
    for name, label in (("x", axes.get_xlabel()), ("y", axes.get_ylabel())):
        unit = UNIT.search(label)
        fields[f"{name}_label"] = label or None
        fields[f"{name}_unit"] = unit and (unit[1] or unit[2])
    return fields


def scale_of(axis: Any) -> str:
    converter = kind(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter)
    if "Date" in converter:
        return "datetime"
    return "categorical" if "Category" in converter else str(axis.get_scale())


def values_on(axis: Any, numbers: Any) -> list[Any]:
    if scale_of(axis) == "datetime":
        return [dates.num2date(each).replace(tzinfo=None).isoformat() for each in numbers]
    return [float(each) for each in numbers]


def tick_labels(axis: Any) -> list[str]:
    return [label.get_text() for label in axis.get_ticklabels()]


def label_at(axis: Any, position: float) -> str:
    """The nearest tick's, where ticks are names. Otherwise the position itself."""
    ticks = list(zip(axis.get_ticklocs(), tick_labels(axis)))  # noqa: B905 (Python 3.8)
    if ticks and kind(axis.get_major_locator()) in ("FixedLocator", "StrCategoryLocator"):
        return min(ticks, key=lambda tick: abs(tick[0] - position))[1]
    return f"{position:g}" if scale_of(axis) != "datetime" else values_on(axis, [position])[0]


def coordinates(axis: Any, numbers: Any) -> list[Any]:
    if scale_of(axis) == "categorical":
        return list(axis.get_major_formatter().format_ticks(numbers))
    return values_on(axis, numbers)


def points(axes: Any, series: list[tuple[str, Any]]) -> dict[str, Any]:
    if sum(len(xy) for _, xy in series) > POINTS_MAX:
        raise OverflowError
    fields = captions(axes)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        fields[f"{name}_ticks"] = values_on(axis, axis.get_ticklocs())
        fields[f"{name}_tick_labels"] = tick_labels(axis)
        fields[f"{name}_scale"] = scale_of(axis)
    fields["elements"] = []
    for label, xy in series:
        xs, ys = coordinates(axes.xaxis, xy[:, 0]), coordinates(axes.yaxis, xy[:, 1])
        fields["elements"].append({"label": label, "points": list(zip(xs, ys))})  # noqa: B905
    return fields


def bars(axes: Any, groups: list[Any]) -> dict[str, Any]:
    elements = []
    for number, group in enumerate(groups):
        for bar in group:
            if getattr(group, "orientation", None) == "horizontal":
                axis, middle, value = (
                    axes.yaxis,
                    bar.get_y() + bar.get_height() / 2,
                    bar.get_width(),
                )
            else:
                axis, middle, value = (
                    axes.xaxis,
                    bar.get_x() + bar.get_width() / 2,
                    bar.get_height(),
                )
            name = label_of(group, f"Group {number}")
            elements.append({"label": label_at(axis, middle), "group": name, "value": value})
    return {**captions(axes), "elements": elements}


def boxes(axes: Any) -> list[dict[str, Any]]:
    """Each is drawn as a box (a line or a patch), two whiskers, two caps, a median and outliers."""
    lines = [line.get_xydata() for line in axes.lines]
    found = []
    for at in range(len(lines) - 4):
        if any(len(line) != 2 for line in lines[at : at + 5]):
            continue
        low, high, low_cap, high_cap, median = lines[at : at + 5]
        along = int(low_cap[0][1] == low_cap[1][1])  # the coordinate that holds the values
        position = low[0][1 - along]
        upright = all(point[1 - along] == position for point in (*low, *high))
        if not upright or (low[1][along], high[1][along]) != (
            low_cap[0][along],
            high_cap[0][along],
        ):
            continue
        rest = [each for each in axes.lines[at + 5 : at + 7] if each.get_linestyle() == "None"]
        found.append(
            {
                "label": label_at(axes.xaxis if along else axes.yaxis, position),
                "min": low[1][along],
                "first_quartile": low[0][along],
                "median": median[0][along],
                "third_quartile": high[0][along],
                "max": high[1][along],
                "outliers": list(rest[-1].get_xydata()[:, along]) if rest else [],
            }
        )
    return found


def contents(axes: Any) -> dict[str, Any]:
    if wedges := [each for each in axes.patches if kind(each) == "Wedge"]:
        slices = [
            {
                "label": label_of(each, ""),
                "angle": float(each.theta2 - each.theta1),
                "radius": each.r,
            }
            for each in wedges
        ]
        return {"type": "pie", "elements": slices}
    if groups := [each for each in axes.containers if kind(each) == "BarContainer"]:
        return {"type": "bar", **bars(axes, groups)}
    if found := boxes(axes):
        return {"type": "box_and_whisker", **captions(axes), "elements": found}
    if dots := [each for each in axes.collections if kind(each) == "PathCollection"]:
        series = [
            (label_of(each, f"Group {at}"), each.get_offsets()) for at, each in enumerate(dots)
        ]
        return {"type": "scatter", **points(axes, series)}
    if lines := [line for line in axes.lines if line.get_transform() == axes.transData]:
        series = [
            (label_of(each, f"Line {at}"), each.get_xydata()) for at, each in enumerate(lines)
        ]
        return {"type": "line", **points(axes, series)}
    return {"type": "unknown", "elements": []}


def describe(figure: Any) -> dict[str, Any] | None:
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    charts = [{"title": axes.get_title() or None, **contents(axes)} for axes in plots]
    if len(charts) <= 1:
        return charts[0] if charts else None
    title = figure._suptitle and figure._suptitle.get_text()
    return {"type": "superchart", "title": title, "elements": charts}
