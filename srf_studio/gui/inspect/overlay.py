"""Map overlays for a view, and their legend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QObject, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QGraphicsItem, QStyleOptionGraphicsItem, QWidget

from srf_studio.analysis.colormaps import ColorScale
from srf_studio.analysis.maps import Sprite
from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.canvas.zoom_view import ZoomView, to_qrectf
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.widgets import create_column, create_label
from srf_studio.gui.plots.legend import ColorBar, ColorWheel
from srf_studio.gui.workspace import Workspace

_UNBOUNDED_RECT = QRectF(
    -1e4, -1e4, 1e7, 1e7
)  # Any larger would overflow Qt's integers when zoomed in.
_MIN_NEAREST_NEIGHBOR_SCALE = 2


class OverlayImage(NamedTuple):
    """A sprite converted to a QImage. Create it in the worker thread."""

    region: Rect
    image: QImage

    @classmethod
    def from_sprite(cls, sprite: Sprite) -> "OverlayImage":
        if sprite.colors.shape[2] == 3:
            return cls(sprite.region, to_qimage(sprite.colors))
        pixels = np.ascontiguousarray(sprite.colors)
        height, width, _ = pixels.shape
        image = QImage(pixels.data, width, height, QImage.Format.Format_RGBA8888_Premultiplied)
        return cls(sprite.region, image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied))


class OverlayItem(QGraphicsItem):
    """A graphics item that covers a whole view and paints in image coordinates."""

    def __init__(self, view: ZoomView, z_value: float) -> None:
        super().__init__()
        self.view = view
        self.setZValue(z_value)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        view.scene().addItem(self)

    @called_by_qt
    def boundingRect(self) -> QRectF:
        return _UNBOUNDED_RECT


class Overlay(OverlayItem):
    def __init__(self, view: ZoomView, workspace: Workspace) -> None:
        super().__init__(view, 0)
        self._workspace = workspace
        self.images: Sequence[OverlayImage] = ()
        self._background_color: QColor | None = None

    def set_images(self, images: Sequence[OverlayImage], *, hide_image: bool = False) -> None:
        self.images, self._background_color = images, QColor(32, 32, 32) if hide_image else None
        self.setVisible(bool(images) or hide_image)
        self.update()

    @called_by_qt
    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        if self._workspace.view.shows_original.value:
            return
        image_rect = to_qrectf(self.view.bounds)
        painter.setClipRect(image_rect, Qt.ClipOperation.IntersectClip)
        if self._background_color is not None:
            painter.fillRect(image_rect, self._background_color)
        for region, image in self.images:
            # Magnified pixels use nearest-neighbor scaling; coarse grids are interpolated.
            scale = self.view.zoom * region.shape[1] / image.width()
            use_nearest_neighbor = abs(scale - 1) < 0.01 or (
                scale >= _MIN_NEAREST_NEIGHBOR_SCALE and self.view.zoom >= 1
            )
            painter.setRenderHint(
                QPainter.RenderHint.SmoothPixmapTransform, not use_nearest_neighbor
            )
            painter.drawImage(to_qrectf(region), image)


class Legend(QWidget):
    """A color bar or color wheel, and a note, in the lower right corner of a view."""

    def __init__(self, parent_widget: QWidget) -> None:
        super().__init__(parent_widget)
        self.setBackgroundRole(QPalette.ColorRole.Window)
        self.setForegroundRole(QPalette.ColorRole.WindowText)
        self.color_wheel = ColorWheel()
        self.color_bar = ColorBar(ColorScale("sequential", 0, 1, ""))
        self.note_label = create_label()
        self.setLayout(
            create_column(self.color_wheel, self.color_bar, self.note_label, margin=7, spacing=3)
        )
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        parent_widget.installEventFilter(self)
        if layout := self.layout():
            layout.setAlignment(self.color_wheel, Qt.AlignmentFlag.AlignHCenter)
        self.hide()

    def set_content(
        self, scale: ColorScale | None, note_text: str = "", *, show_wheel: bool = False
    ) -> None:
        if scale is not None:
            self.color_bar.set_scale(scale)
        self.note_label.setText(note_text)
        self.color_wheel.setVisible(show_wheel)
        self.color_bar.setVisible(scale is not None)
        self.note_label.setVisible(bool(note_text))
        self.setVisible(show_wheel or scale is not None or bool(note_text))
        self._update_position()

    def _update_position(self) -> None:
        if (parent_widget := self.parentWidget()) and (layout := self.layout()):
            layout.activate()
            self.adjustSize()
            self.move(
                parent_widget.width() - self.width() - 10,
                parent_widget.height() - self.height() - 10,
            )
            self.raise_()

    @called_by_qt
    def eventFilter(self, target: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_position()
        return False

    @called_by_qt
    def paintEvent(self, event: QPaintEvent) -> None:
        background_color = self.palette().color(QPalette.ColorRole.Window)
        background_color.setAlpha(235)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(background_color)
            painter.drawRoundedRect(self.rect(), 6, 6)
