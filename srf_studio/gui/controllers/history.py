"""Undo, redo, and the commands that move, disable, fade, mask and delete steps."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence

from srf_studio.document.document import DirtyRegions, Document
from srf_studio.gui.controllers.editing import DocumentController, EditFunction
from srf_studio.gui.panels.history import HistoryPanel
from srf_studio.gui.window import MainWindow
from srf_studio.operations import get_operation


class HistoryController(QObject):
    def __init__(self, window: MainWindow, document_controller: DocumentController) -> None:
        super().__init__(window)
        self._window, self._document_controller = window, document_controller
        self._image, self._steps = window.workspace.image, window.workspace.steps
        self._undo_action, self._redo_action = (
            window.add_action(
                "Edit",
                f"&{name.title()}",
                partial(document_controller.enqueue_edit, partial(self._move_position, offset)),
                name=name,
                shortcut=key,
                enabled=partial(self._can_move_position, offset),
            )
            for name, key, offset in (
                ("undo", QKeySequence.StandardKey.Undo, -1),
                ("redo", QKeySequence.StandardKey.Redo, 1),
            )
        )
        self._undo_action.setIconText("Undo")
        self._redo_action.setIconText("Redo")
        window.get_menu("Edit").addSeparator()
        window.add_menu("Edit", "&Step")
        self._actions: dict[str, QAction] = {}
        self._add_step_actions()
        self.panel = panel = HistoryPanel(window.workspace, self._actions)
        panel.enabled_toggled.connect(self._set_enabled)
        panel.step_dropped.connect(self._move_step)
        panel.delete_pressed.connect(self._actions["delete_step"].trigger)
        panel.opacity_slider.changed.connect(self._set_opacity)
        panel.feather_slider.changed.connect(self._set_feather)
        self._image.history_changed.connect(self._update_undo_texts)
        self._steps.edits_mask.changed.connect(
            lambda: self._actions["edit_step_mask"].setChecked(self._steps.edits_mask.value)
        )

    def _add_step_actions(self) -> None:
        def add_action(
            name: str, text: str, icon: str, slot: Callable[[], object], enabled: Callable[[], bool]
        ) -> None:
            self._actions[name] = self._window.add_action(
                "Step", text, slot, name=name, icon=icon, enabled=enabled
            )

        for name, text, icon, offset in (
            ("move_step_up", "Move &Earlier", "arrow-up", -1),
            ("move_step_down", "Move &Later", "arrow-down", 1),
        ):
            slot = partial(self._move_selected_step, offset)
            add_action(name, text, icon, slot, partial(self._has_step_at, offset))
        has_selection = partial(self._has_step_at, 0)
        add_action("delete_step", "&Delete", "trash-can-outline", self._delete_step, has_selection)
        self._actions["edit_step_mask"] = self._window.add_action(
            "Step",
            "Edit &Mask",
            lambda: self._steps.edits_mask.set_value(self._actions["edit_step_mask"].isChecked()),
            name="edit_step_mask",
            icon="drama-masks",
            tooltip="Edit the selected step's mask with the brush, lasso, gradient or wand",
            checked=False,
            enabled=lambda: self._get_mask_role() != "none",
        )
        add_action(
            "remove_step_mask", "&Remove Mask", "", self._remove_mask, self._has_optional_mask
        )

    def _can_move_position(self, offset: int) -> bool:
        document = self._image.document
        if document is None or not self._document_controller.can_start_task():
            return False
        return 0 <= document.position + offset <= len(document.edits)

    def _move_position(self, offset: int, document: Document) -> DirtyRegions:
        return document.seek_history(min(max(document.position + offset, 0), len(document.edits)))

    def _update_undo_texts(self) -> None:
        document = self._image.document
        edits, position = ((), 0) if document is None else document.get_history()
        for action, entries in (
            (self._undo_action, edits[:position][-1:]),
            (self._redo_action, edits[position:][:1]),
        ):
            labels = (entry.label.replace("&", "&&") for entry in entries)
            action.setText(" ".join([f"&{action.iconText()}", *labels]))

    def _has_step_at(self, offset: int) -> bool:
        index = self._steps.selected_index
        return index is not None and 0 <= index + offset < len(self._image.nodes)

    def _get_mask_role(self) -> str:
        node = self._steps.selected_node
        return "none" if node is None else get_operation(node.operation).mask_role

    def _has_optional_mask(self) -> bool:
        node = self._steps.selected_node
        return node is not None and node.mask is not None and self._get_mask_role() == "blend"

    def _edit_step(self, node_id: str, edit_function: EditFunction) -> None:
        """Queue `edit_function`, and skip it if an earlier edit removes the step."""
        self._document_controller.enqueue_edit(
            lambda document: (
                () if self._image.find_node_index(node_id) is None else edit_function(document)
            )
        )

    def _move_step(self, node_id: str, index: int) -> None:
        self._edit_step(
            node_id,
            lambda document: document.move_node(node_id, min(index, len(document.nodes) - 1)),
        )

    def _move_selected_step(self, offset: int) -> None:
        if (index := self._steps.selected_index) is not None:
            self._move_step(self._steps.selected_id, index + offset)

    def _delete_step(self) -> None:
        node_id = self._steps.selected_id
        self._edit_step(node_id, lambda document: document.remove_node(node_id))

    def _set_enabled(self, node_id: str, enabled: bool) -> None:
        self._document_controller.update_step(node_id, enabled=enabled)

    def _set_opacity(self, percent: float) -> None:
        self._document_controller.update_step(
            self._steps.selected_id, self.panel.opacity_slider.drag_id, opacity=percent / 100
        )

    def _set_feather(self, radius: float) -> None:
        if (node := self._steps.selected_node) is not None and node.mask is not None:
            self._document_controller.update_step(
                node.id,
                self.panel.feather_slider.drag_id,
                mask=node.mask.with_feather(radius),
                frame_masks=tuple(
                    (frame, layer.with_feather(radius)) for frame, layer in node.frame_masks
                ),
            )

    def _remove_mask(self) -> None:
        self._document_controller.update_step(self._steps.selected_id, mask=None, frame_masks=())
