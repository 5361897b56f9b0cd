"""Chart export on a white background at print size, independent of window theme and size."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QBuffer, QPoint, QRect, QSize, Qt
from PySide6.QtGui import QImage, QPainter, QPalette
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QLayout, QWidget

from srf_studio.analysis.charts import Chart, write_charts
from srf_studio.core.errors import InvalidInputError
from srf_studio.gui.plots.figure import Figure
from srf_studio.gui.plots.files import write_buffer, write_png

_CELL_WIDTH, _CELL_HEIGHT = 400, 320
PNG_SCALE = 2


def export_charts(
    path: str | os.PathLike[str], charts: Sequence[Chart], column_count: int = 2
) -> None:
    """Write `charts` as PNG, SVG or CSV, depending on the suffix of `path`."""
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        write_charts(path, charts)
        return
    column_count = min(column_count, len(charts))
    figure = Figure(column_count, PNG_SCALE if suffix == ".png" else 1)
    row_count = math.ceil(len(charts) / column_count)
    prepare_for_export(figure, QSize(_CELL_WIDTH * column_count, _CELL_HEIGHT * row_count + 30))
    figure.draw_charts(charts)
    export_widget(path, figure)


def prepare_for_export(widget: QWidget, size: QSize) -> None:
    """Configure `widget` for off-screen rendering at `size` with a white palette."""
    widget.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    widget.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    widget.setPalette(QPalette(Qt.GlobalColor.white, Qt.GlobalColor.white))
    if layout := widget.layout():
        layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
    widget.resize(size)


def export_widget(path: str | os.PathLike[str], widget: QWidget) -> None:
    """Write `widget` as PNG or SVG, and close it. Call `prepare_for_export` on it first."""
    suffix = Path(path).suffix.lower()
    try:
        if suffix not in (".png", ".svg"):
            raise InvalidInputError(
                f"The plot format must be PNG, SVG or CSV; got {Path(path).name}."
            )
        widget.show()
        # Axes compute the width of their tick labels only on the first paint.
        widget.grab()
        if suffix == ".svg":
            write_buffer(_render_svg(widget), path)
        else:
            write_png(_render_image(widget), path)
    finally:
        widget.close()


def _render_image(widget: QWidget) -> QImage:
    image = QImage(widget.size() * PNG_SCALE, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(PNG_SCALE)
    image.fill(Qt.GlobalColor.white)
    widget.render(image)
    return image


def _render_svg(widget: QWidget) -> QBuffer:
    buffer, generator = QBuffer(), QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
    generator.setOutputDevice(buffer)
    generator.setResolution(widget.logicalDpiX())
    generator.setSize(widget.size())
    generator.setViewBox(QRect(QPoint(), widget.size()))
    with QPainter(generator) as painter:
        widget.render(painter, QPoint())
    return buffer
