"""The History panel: one row for each step, and the selected step's opacity and feathering."""

from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from srf_studio.gui.panels.editors import format_choice
from srf_studio.gui.panels.widgets import (
    Slider,
    create_column,
    create_heading,
    create_icon_button,
    create_note,
    create_row,
    format_tooltip,
    wrap_layout,
)
from srf_studio.gui.workspace import Workspace
from srf_studio.operations import FIXED_PIXELS, get_operation
from srf_studio.pipeline.node import Node

_ID_ROLE = Qt.ItemDataRole.UserRole
_MAX_FEATHER_RADIUS = 250


def _format_quantity(value: float, unit: str) -> str:
    return f"{value:.5g}{' ' * unit.isalpha()}{unit}"


def _list_changed_settings(node: Node) -> list[str]:
    """Describe each displayable parameter that differs from its default."""
    texts, is_fill = [], get_operation(node.operation).mask_role == "hole"
    for field in node.parameters.describe_fields():
        value = getattr(node.parameters, field.name)
        if (
            field.hints.hidden
            or (is_fill and field.hints.advanced)  # The tools set these, such as a clone's offset.
            or field.kind in ("array", "object", "rect")
            or value == field.default
        ):
            continue
        if isinstance(value, bool):
            text = "on" if value else "off"
        elif isinstance(value, float | int):
            text = (
                f"{value:.0%}" if field.hints.percent else _format_quantity(value, field.hints.unit)
            )
        elif isinstance(value, tuple):
            text = "/".join(f"{number:.3g}" for number in value)
        else:
            text = value.name if isinstance(value, Path) else format_choice(value)
        texts.append(f"{field.title} {text}")
    return texts


def describe_step(node: Node) -> str:
    details = [] if node.operation == FIXED_PIXELS else _list_changed_settings(node)
    if node.opacity < 1:
        details.insert(0, f"Opacity {node.opacity:.0%}")
    if node.mask is not None and get_operation(node.operation).mask_role == "blend":
        details.insert(0, "Masked")
    return "  ·  ".join([node.title, *details])


class HistoryPanel(QWidget):
    enabled_toggled = Signal(str, bool)
    step_dropped = Signal(str, int)
    """Emitted with the ID of a dragged step and its new index."""
    delete_pressed = Signal()

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._image, self._steps = workspace.image, workspace.steps
        self._list_widget = list_widget = QListWidget()
        list_widget.setObjectName("history")
        list_widget.setAccessibleName("History")
        list_widget.setDragDropMode(QListWidget.DragDropMode.InternalMove)
        list_widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        list_widget.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        list_widget.addActions(list(actions.values()))
        list_widget.setMinimumHeight(28)
        for key in (QKeySequence.StandardKey.Delete, Qt.Key.Key_Backspace):
            shortcut = QShortcut(QKeySequence(key), list_widget, self.delete_pressed.emit)
            shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        self._placeholder_label = create_note("Each step is listed here, and stays editable.")
        self._placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        list_widget.viewport().setLayout(create_column(self._placeholder_label))
        tooltip = "Fade the selected step toward its input."
        self.opacity_slider = Slider("Opacity", 0, 100, tooltip, name="step_opacity", suffix="%")
        self.feather_slider = Slider(
            "Feather",
            0,
            _MAX_FEATHER_RADIUS,
            "Soften the edge of the selected step's mask.",
            name="step_feather",
            suffix=" px",
            curve=2,
        )
        self._sliders = wrap_layout(
            create_row(self.opacity_slider, self.feather_slider, spacing=14)
        )
        names = ("edit_step_mask", "move_step_up", "move_step_down", "delete_step")
        buttons = [create_icon_button(actions[name], 16) for name in names]
        buttons[0].setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        layout = create_column(
            create_row(create_heading("History"), None, *buttons, spacing=0),
            list_widget,
            self._sliders,
            spacing=2,
        )
        layout.setContentsMargins(12, 4, 10, 6)
        self.setLayout(layout)
        list_widget.itemChanged.connect(self._on_item_changed)
        list_widget.itemSelectionChanged.connect(self._on_row_selected)
        list_widget.model().rowsMoved.connect(self._on_row_moved)
        self._image.history_changed.connect(self._update_rows)
        self._steps.selection_changed.connect(self._show_selection)

    def _on_item_changed(self, item: QListWidgetItem) -> None:
        self.enabled_toggled.emit(item.data(_ID_ROLE), item.checkState() == Qt.CheckState.Checked)

    def _on_row_selected(self) -> None:
        for item in self._list_widget.selectedItems():
            self._steps.select_node(item.data(_ID_ROLE))

    def _on_row_moved(self, _: object, start: int, end: int, __: object, target: int) -> None:
        index = target - (target > start)
        self.step_dropped.emit(self._list_widget.item(index).data(_ID_ROLE), index)

    def _update_rows(self) -> None:
        nodes, list_widget = self._image.nodes, self._list_widget
        with QSignalBlocker(list_widget):
            while list_widget.count() > len(nodes):
                list_widget.takeItem(len(nodes))
            for row, node in enumerate(nodes):
                item = list_widget.item(row) or QListWidgetItem(list_widget)
                item.setData(_ID_ROLE, node.id)
                item.setText(text := describe_step(node))
                item.setToolTip(format_tooltip(text))
                item.setCheckState(
                    Qt.CheckState.Checked if node.enabled else Qt.CheckState.Unchecked
                )
        self._placeholder_label.setVisible(not nodes)
        self._show_selection()

    def _show_selection(self) -> None:
        index, node = self._steps.selected_index, self._steps.selected_node
        with QSignalBlocker(self._list_widget):
            self._list_widget.setCurrentRow(-1 if index is None else index)
        if index is None:
            self._list_widget.scrollToBottom()
        role = "none" if node is None else get_operation(node.operation).mask_role
        self._sliders.setVisible(role != "none")
        if node is not None:
            self.opacity_slider.set_value(100 * node.opacity)
            self.feather_slider.set_value(0 if node.mask is None else node.mask.feather)
            self.feather_slider.setEnabled(node.mask is not None)
