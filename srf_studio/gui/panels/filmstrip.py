"""The filmstrip: a row of thumbnails, with the buttons that act on several photos."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QImage, QPainter, QPen, QPixmap, QWheelEvent
from PySide6.QtWidgets import (
    QFrame,
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    create_column,
    create_label,
    create_row,
    format_tooltip,
)
from srf_studio.gui.theme import create_icon

THUMBNAIL_SIZE = 208  # Twice the displayed size, for scaled displays.
_ITEM_SIZE = QSize(112, 94)
_Role = Qt.ItemDataRole
_PIXMAP_ROLE, _BADGE_ROLE, _IS_OPEN_ROLE = (_Role.UserRole + offset for offset in range(3))
_Index = QModelIndex | QPersistentModelIndex


class _ThumbnailDelegate(QStyledItemDelegate):
    @called_by_qt
    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return _ITEM_SIZE

    @called_by_qt
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        rect, palette = option.rect.adjusted(1, 1, -1, -1), option.palette
        is_selected, is_open = (
            option.state & QStyle.StateFlag.State_Selected,
            index.data(_IS_OPEN_ROLE),
        )
        fill_color = palette.highlight().color()
        fill_color.setAlpha(70)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setPen(QPen(palette.highlight(), 2) if is_open else QPen(Qt.PenStyle.NoPen))
        painter.setBrush(fill_color if is_selected else palette.alternateBase().color())
        painter.drawRoundedRect(rect, 5, 5)
        image_area = rect.adjusted(4, 4, -4, -20)
        if (pixmap := index.data(_PIXMAP_ROLE)) is not None:
            size = pixmap.size().scaled(image_area.size(), Qt.AspectRatioMode.KeepAspectRatio)
            target = QRect(image_area.topLeft(), size)
            target.moveCenter(image_area.center())
            painter.drawPixmap(target, pixmap)
        text_area = QRect(rect.left() + 5, rect.bottom() - 18, rect.width() - 10, 17)
        if badge := index.data(_BADGE_ROLE):
            create_icon(badge).paint(
                painter, QRect(text_area.right() - 12, text_area.top() + 2, 13, 13)
            )
            text_area.adjust(0, 0, -15, 0)
        font = painter.font()
        font.setPointSizeF(0.9 * font.pointSizeF())
        painter.setFont(font)
        painter.setPen(palette.text().color())
        name = painter.fontMetrics().elidedText(
            index.data(), Qt.TextElideMode.ElideLeft, text_area.width()
        )
        painter.drawText(text_area, Qt.AlignmentFlag.AlignVCenter, name)
        painter.restore()


class _ThumbnailList(QListWidget):
    @called_by_qt
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scroll sideways with either wheel."""
        scroll_bar, delta = self.horizontalScrollBar(), event.angleDelta()
        scroll_bar.setValue(scroll_bar.value() - delta.x() - delta.y())


class Filmstrip(QFrame):
    photo_selected = Signal(int)
    """Emitted with the row that became the only selected one."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("filmstrip_bar")
        self.list_widget = list_widget = _ThumbnailList()
        list_widget.setObjectName("filmstrip")
        list_widget.setAccessibleName("Filmstrip")
        list_widget.setFlow(QListWidget.Flow.LeftToRight)
        list_widget.setUniformItemSizes(True)
        list_widget.setSpacing(2)
        list_widget.setItemDelegate(_ThumbnailDelegate(list_widget))
        list_widget.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        list_widget.setHorizontalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        list_widget.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        list_widget.setFixedHeight(_ITEM_SIZE.height() + 14)
        list_widget.itemSelectionChanged.connect(self._on_selection_changed)
        self.summary_label = create_label(name="note")
        self._button_row = create_row(self.summary_label, None)
        self._button_row.setContentsMargins(8, 4, 6, 0)
        self.setLayout(create_column(self._button_row, list_widget, spacing=2))
        self.hide()

    def add_controls(self, *items: LayoutItem) -> None:
        self._button_row.addLayout(create_row(*items))

    def show_paths(self, paths: Sequence[Path]) -> None:
        self.list_widget.clear()
        for path in paths:
            QListWidgetItem(path.name, self.list_widget).setToolTip(format_tooltip(path.name))
        self.setVisible(bool(paths))

    def get_selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.list_widget.selectedIndexes())

    def show_thumbnail(self, row: int, image: QImage) -> None:
        self.list_widget.item(row).setData(_PIXMAP_ROLE, QPixmap.fromImage(image))

    def show_state(self, row: int, badge: str, description: str) -> None:
        """Show the icon named `badge`, if any, and `description` in the tooltip."""
        item = self.list_widget.item(row)
        item.setData(_BADGE_ROLE, badge)
        item.setToolTip("".join(map(format_tooltip, [item.text(), *description.splitlines()])))

    def mark_open_row(self, open_row: int) -> None:
        for row in range(self.list_widget.count()):
            self.list_widget.item(row).setData(_IS_OPEN_ROLE, row == open_row)
        QTimer.singleShot(0, self, self._scroll_to_current)

    def _scroll_to_current(self) -> None:
        """Reveal the neighbors too, so that the next photo can be clicked without scrolling."""
        row = self.list_widget.currentRow()
        for neighbor in (row - 1, row + 1) if len(self.get_selected_rows()) == 1 else ():
            self.list_widget.scrollTo(self.list_widget.model().index(neighbor, 0))

    def _on_selection_changed(self) -> None:
        if len(rows := self.get_selected_rows()) == 1:
            self.photo_selected.emit(rows[0])
