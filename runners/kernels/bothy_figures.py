"""A matplotlib backend that shows figures as results."""

from __future__ import annotations

import importlib
import io
import weakref
from typing import Any

import bothy_display

matplotlib = importlib.import_module("matplotlib")
figures = importlib.import_module("matplotlib._pylab_helpers").Gcf
Agg: Any = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
Manager: Any = importlib.import_module("matplotlib.backend_bases").FigureManagerBase

shown: weakref.WeakSet[Any] = weakref.WeakSet()


class FigureManager(Manager):  # type: ignore[misc]
    def show(self) -> None:
        figure = self.canvas.figure
        bothy_display.show({"text/plain": repr(figure)}, figure)


class FigureCanvas(Agg):  # type: ignore[misc]
    manager_class = FigureManager


def bundle_of(figure: Any) -> dict[str, Any]:
    import bothy_charts

    shown.add(figure)
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    try:
        chart = bothy_charts.describe(figure)
    except Exception:  # an unusual figure still has its picture
        chart = None
    return {"image/png": image.getvalue(), bothy_display.CHART: chart}


def show(*_: object, **__: object) -> None:
    """pyplot.show(). It closes the figures, as a notebook does."""
    try:
        for manager in figures.get_all_fig_managers():
            if (figure := manager.canvas.figure) not in shown:
                bothy_display.show({"text/plain": repr(figure)}, figure)
    finally:
        figures.destroy_all()


def show_the_rest() -> None:
    if figures.get_all_fig_managers() and matplotlib.get_backend() == f"module://{__name__}":
        show()
