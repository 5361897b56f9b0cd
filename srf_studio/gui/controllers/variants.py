"""Try Again, and the thumbnails of the results that a fill has had."""

from typing import NamedTuple, cast

import cv2
import numpy as np
from PySide6.QtCore import QObject, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from srf_studio.core.arrays import Rect
from srf_studio.core.masks import MaskLayer
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.panels.widgets import format_tooltip, set_widget_description
from srf_studio.gui.window import MainWindow
from srf_studio.pipeline.node import Node
from srf_studio.restore.inpaint_settings import CONSTRAINED_METHODS, NO_CONSTRAINTS, InpaintSettings
from srf_studio.restore.methods import find_method

_OPERATION = "inpaint"
_THUMBNAIL_SIZE = QSize(80, 60)
_BORDER_WIDTH = 3
_MIN_CONTEXT_PIXELS = 8
_MAX_SEARCH_SIZE = 512


class _Variant(NamedTuple):
    settings: InpaintSettings
    icon: QIcon


def _find_largest_hole(mask: MaskLayer) -> Rect:
    """Return the approximate bounds of the largest connected part of `mask`."""
    stride = max(mask.region.shape) // _MAX_SEARCH_SIZE + 1
    samples = np.ascontiguousarray(mask.to_array(mask.region)[::stride, ::stride])
    parts = cv2.connectedComponentsWithStats(samples)[2][1:]
    if not len(parts):
        return mask.region
    left, top, width, height, _ = (stride * parts[parts[:, cv2.CC_STAT_AREA].argmax()]).tolist()
    return Rect(0, 0, height, width).translate_by(mask.region.top + top, mask.region.left + left)


class VariantController(QObject):
    """A variant is a fill's settings; the result cache makes returning to one fast."""

    def __init__(self, window: MainWindow, document_controller: DocumentController) -> None:
        super().__init__(window)
        self._workspace = window.workspace
        self._document_controller = document_controller
        self._variants: dict[tuple[str, MaskLayer | None], list[_Variant]] = {}
        """By the ID and the mask of the step."""
        self.retry_action = window.add_action(
            "Restore",
            "&Try Again",
            self._retry_fill,
            name="try_again",
            shortcut="Ctrl+T",
            tooltip="Compute another variant of the selected or the last fill",
            enabled=lambda: self._create_retry_settings() is not None,
        )
        self.list_widget = list_widget = set_widget_description(
            QListWidget(), "variants", "Click a variant to use it."
        )
        list_widget.setFlow(QListWidget.Flow.LeftToRight)
        list_widget.setIconSize(_THUMBNAIL_SIZE)
        list_widget.setHorizontalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        list_widget.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroll_bar_height = list_widget.horizontalScrollBar().sizeHint().height()
        list_widget.setFixedHeight(_THUMBNAIL_SIZE.height() + 2 * _BORDER_WIDTH + scroll_bar_height)
        list_widget.itemSelectionChanged.connect(self._use_selected_variant)
        image = self._workspace.image
        image.document_closing.connect(self._variants.clear)
        image.history_changed.connect(self._show_variants)
        image.picture_changed.connect(self._record_variant)
        self._workspace.steps.selection_changed.connect(self._record_variant)

    def _get_node(self) -> Node | None:
        nodes = (self._workspace.steps.selected_node, *self._workspace.image.nodes[-1:])
        return next((node for node in nodes if node and node.operation == _OPERATION), None)

    def _list_variants(self) -> list[_Variant]:
        node = self._get_node()
        return [] if node is None else self._variants.setdefault((node.id, node.mask), [])

    def _create_retry_settings(self) -> InpaintSettings | None:
        """Return settings that give the fill another result, or None if there are none."""
        node, settings = self._get_node(), self._workspace.parameters.inpaint
        if node is None or not self._document_controller.can_start_task():
            return None
        current = cast(InpaintSettings, node.parameters)
        if settings.method in CONSTRAINED_METHODS:
            settings = settings.with_changes(
                **{name: getattr(current, name) for name in NO_CONSTRAINTS}
            )
        if "seed" in find_method(settings.method, "inpaint").options:
            seeds = [current.seed, *(variant.settings.seed for variant in self._list_variants())]
            return settings.with_changes(seed=max(seeds) + 1)
        return None if settings == current else settings

    def _retry_fill(self) -> None:
        if (node := self._get_node()) and (settings := self._create_retry_settings()):
            self._document_controller.update_step(node.id, parameters=settings)

    def _use_selected_variant(self) -> None:
        if (node := self._get_node()) and (indexes := self.list_widget.selectedIndexes()):
            settings = self._list_variants()[indexes[0].row()].settings
            if settings != node.parameters:
                self._document_controller.update_step(node.id, parameters=settings)

    def _record_variant(self) -> None:
        node, document = self._get_node(), self._workspace.image.document
        is_displayed = node and node.enabled and document and document.is_rendered
        if node and is_displayed and (icon := self._create_icon(node)):
            variants = self._list_variants()
            all_settings = [*(variant.settings for variant in variants), node.parameters]
            index = all_settings.index(node.parameters)
            variants[index : index + 1] = [_Variant(cast(InpaintSettings, node.parameters), icon)]
        self._show_variants()

    def _create_icon(self, node: Node) -> QIcon | None:
        """Return the displayed pixels around the hole of `node`, or None if it is not displayed."""
        workspace, document = self._workspace, self._document_controller.document
        display, index = workspace.display, document.get_node_index(node.id)
        mask = document.get_node_mask(index, workspace.image.frame)
        if not (mask and mask.region.size and display.spec and display.after):
            return None
        region = document.get_input_spec(index).map_rect(_find_largest_hole(mask), display.spec)
        if not region.size:
            return None
        height, width = region.expand_by(max(min(region.shape) // 6, _MIN_CONTEXT_PIXELS)).shape
        size = _THUMBNAIL_SIZE.scaled(width, height, Qt.AspectRatioMode.KeepAspectRatioByExpanding)
        region = Rect(0, 0, size.height(), size.width()).translate_by(
            (region.top + region.bottom - size.height()) // 2,
            (region.left + region.right - size.width()) // 2,
        )
        icon_size = _THUMBNAIL_SIZE * self.list_widget.devicePixelRatio()
        level = max((size.width() // icon_size.width()).bit_length() - 2, 0)
        pixels = display.after.read_region(region.intersect_with(display.spec.bounds), level)
        pixmap = QPixmap.fromImage(to_qimage(display.transform(pixels))).scaled(
            icon_size,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        icon = QIcon(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)  # Qt would otherwise tint it.
        return icon

    def _show_variants(self) -> None:
        node, variants, list_widget = self._get_node(), self._list_variants(), self.list_widget
        with QSignalBlocker(list_widget):
            while list_widget.count() > len(variants):
                list_widget.takeItem(len(variants))
            list_widget.setCurrentRow(-1)
            for row, (settings, icon) in enumerate(variants):
                item = list_widget.item(row) or QListWidgetItem(list_widget)
                text = f"{find_method(settings.method, 'inpaint').label}, seed {settings.seed}"
                text += ", with guides" * settings.has_constraints
                item.setIcon(icon)
                item.setToolTip(format_tooltip(text))
                item.setData(Qt.ItemDataRole.AccessibleTextRole, text)
                if node is not None and settings == node.parameters:
                    list_widget.setCurrentRow(row)
        list_widget.setVisible(len(variants) > 1)
