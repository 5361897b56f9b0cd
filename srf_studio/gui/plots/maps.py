"""Export of maps as a print figure with a shared legend."""

import os
from collections.abc import Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from srf_studio.analysis.colormaps import ColorScale
from srf_studio.core.arrays import Array
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.plots.export import PNG_SCALE, export_widget, prepare_for_export
from srf_studio.gui.plots.legend import ColorBar, ColorWheel

PANEL_PIXELS = 380 * PNG_SCALE


def export_maps(
    path: str | os.PathLike[str],
    maps: Mapping[str, Array],
    scale: ColorScale | None,
    column_count: int = 2,
    *,
    panel_pixels: int = PANEL_PIXELS,
    has_legend: bool = True,
) -> None:
    """Write titled RGB `maps` with a color bar, or with the color wheel if `scale` is None."""
    figure = QWidget(autoFillBackground=True)
    grid = QGridLayout(figure)
    for index, (title, colors) in enumerate(maps.items()):
        image = to_qimage(colors)
        size = image.size().scaled(panel_pixels, panel_pixels, Qt.AspectRatioMode.KeepAspectRatio)
        modes = Qt.TransformationMode
        mode = (
            modes.SmoothTransformation
            if size.width() < 2 * image.width()
            else modes.FastTransformation
        )
        pixmap = QPixmap.fromImage(image.scaled(size.expandedTo(QSize(1, 1)), mode=mode))
        pixmap.setDevicePixelRatio(PNG_SCALE)
        heading = QLabel(title, textFormat=Qt.TextFormat.PlainText)
        heading.setStyleSheet("font-weight: bold")
        row_index, column_index = divmod(index, column_count)
        grid.addWidget(heading, 2 * row_index, column_index, Qt.AlignmentFlag.AlignHCenter)
        grid.addWidget(
            QLabel(pixmap=pixmap), 2 * row_index + 1, column_index, Qt.AlignmentFlag.AlignHCenter
        )
    if has_legend:
        legend = ColorWheel() if scale is None else ColorBar(scale)
        grid.addWidget(legend, grid.rowCount(), 0, 1, -1, Qt.AlignmentFlag.AlignHCenter)
    prepare_for_export(figure, figure.sizeHint())
    export_widget(path, figure)
