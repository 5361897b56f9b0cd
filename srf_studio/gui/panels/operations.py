"""The Edit panel: the operation chooser, the method, each operation's form, and Apply."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QObject, QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QButtonGroup,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from srf_studio.gui.controllers.operations import OperationController
from srf_studio.gui.controllers.playback import PlaybackController
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.bindings import bind_checkbox
from srf_studio.gui.panels.form import ParameterForm, change_parameters
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    create_action_button,
    create_action_checkbox,
    create_button,
    create_checkbox,
    create_column,
    create_combo_box,
    create_icon_button,
    create_label,
    create_note,
    create_row,
    format_tooltip,
    wrap_layout,
)
from srf_studio.gui.state.view import EDIT_PANEL, INSPECT_LAYOUT
from srf_studio.gui.window import MainWindow
from srf_studio.operations import get_operation, list_operations
from srf_studio.restore.field_settings import FieldSettings
from srf_studio.restore.methods import Method, list_methods

_CHOOSER_ROW_LENGTH = 37  # Characters.


def _list_methods(operation: str) -> list[Method]:
    """Return the choices of `operation`'s field `method`, if that names a restoration method."""
    fields = get_operation(operation).parameter_type.describe_fields()
    if not any(field.name == "method" and field.kind == "text" for field in fields):
        return []
    return list_methods("inpaint" if operation == "inpaint" else "denoise")


class OperationPanel(QObject):
    def __init__(
        self,
        window: MainWindow,
        operation_controller: OperationController,
        extensions: Mapping[str, Extension],
        *,
        mask_panel: QWidget,
        presets: QWidget,
        playback: PlaybackController,
        preview_action: QAction,
    ) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._controller, self._extensions = operation_controller, extensions
        self._forms = {name: self._create_form(name) for name in list_operations()}
        self._instructions_label, self._context_label = create_note(), create_note()
        tooltip = "A new step changes only the painted region, with a soft edge."
        self._inside_mask = bind_checkbox(
            create_checkbox("Only inside the mask", tooltip, name="inside_mask"),
            self._workspace.options.limits_to_mask,
        )
        layout = create_column(
            self._instructions_label,
            self._inside_mask,
            mask_panel,
            *self._forms.values(),
            presets,
            None,
        )
        layout.setContentsMargins(12, 2, 12, 8)
        window.add_panel(EDIT_PANEL, wrap_layout(layout))
        window.areas.side_layout.insertWidget(1, self._create_header())
        window.areas.side_layout.addWidget(self._create_footer(playback, preview_action))
        workspace = self._workspace
        for signal in (
            workspace.steps.selection_changed,
            workspace.steps.edits_mask.changed,
            workspace.image.history_changed,
            workspace.view.panel.changed,
            workspace.view.layout.changed,
        ):
            signal.connect(self._update_controls)
        workspace.parameters.changed.connect(self._show_method)
        self._update_controls()

    def _create_form(self, name: str) -> ParameterForm:
        extension, items = self._extensions[name], list[LayoutItem]()
        items += extension.create_controls()
        if get_operation(name).estimate_parameters is not None and extension.has_auto_button:
            button = create_button("Auto", partial(self._controller.estimate_parameters, name))
            button.setObjectName(f"{name}_estimate")
            button.setToolTip(format_tooltip("Measure these settings from the image."))
            reset_button = create_button("Reset", partial(self._reset_parameters, name))
            items.append(create_row(button, reset_button))
        excluded_fields = {*extension.replaced_fields, *["method"] * bool(_list_methods(name))}
        form = ParameterForm(self._window, name, excluded_fields=excluded_fields, extra_items=items)
        extension.configure_form(form)
        self._window.restrict_action(self._controller.actions[name], extension.is_available)
        return form

    def _reset_parameters(self, name: str) -> None:
        self._workspace.parameters.set_parameters(name, get_operation(name).parameter_type())

    def _create_header(self) -> QWidget:
        self._chooser_buttons = QButtonGroup(self)
        for index, (name, action) in enumerate(self._controller.actions.items()):
            button = QToolButton()
            button.setObjectName(f"choose_{name}")
            button.setProperty("chooser", True)
            button.setText(action.text())
            button.setToolTip(action.toolTip())
            button.setCheckable(True)
            button.clicked.connect(partial(self._window.choose_operation, name))
            self._chooser_buttons.addButton(button, index)
            button.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._chooser_layout, self._offered_names = create_column(spacing=4), list[str]()
        self._chooser = wrap_layout(self._chooser_layout, "operations")
        self._method_combo_box = create_combo_box("The model that restores the image.")
        self._method_combo_box.setObjectName("method")
        self._method_combo_box.setAccessibleName("Method")
        self._method_combo_box.setMaxVisibleItems(16)
        self._method_combo_box.currentIndexChanged.connect(self._on_method_selected)
        self._method_label = create_label()
        method_layout = create_row(self._method_label, self._method_combo_box, spacing=10)
        method_layout.setStretch(1, 1)
        self._method_row = wrap_layout(method_layout)
        layout = create_column(self._chooser, self._method_row)
        layout.setContentsMargins(12, 8, 12, 6)
        return wrap_layout(layout, "header")

    def _arrange_chooser(self) -> None:
        """Fill the chooser's rows with the operations that can run on the open image."""
        names = [name for name, extension in self._extensions.items() if extension.is_available()]
        if names == self._offered_names:
            return
        self._offered_names, row, row_length = names, None, 0
        while (item := self._chooser_layout.takeAt(0)) is not None:
            if (old_row := item.layout()) is not None:
                while old_row.takeAt(0) is not None:
                    pass
                old_row.deleteLater()
        for name, button in zip(self._extensions, self._chooser_buttons.buttons(), strict=True):
            button.setParent(self._chooser)
            button.setVisible(name in names)
            if name not in names:
                continue
            if row is None or row_length + len(button.text()) > _CHOOSER_ROW_LENGTH:
                row, row_length = create_row(spacing=4), 0
                self._chooser_layout.addLayout(row)
            row.addWidget(button)
            row_length += len(button.text()) + 3
        if row is not None and row.count() == 1:
            row.addStretch(1)

    def _create_footer(self, playback: PlaybackController, preview_action: QAction) -> QWidget:
        self._planes_combo_box = create_combo_box(
            "Apply a new step to every plane of the stack, or only to the displayed one."
        )
        self._planes_combo_box.setObjectName("planes")
        self._planes_combo_box.setAccessibleName("Planes")
        self._planes_combo_box.addItems(["All planes", "This plane"])
        self._planes_combo_box.currentIndexChanged.connect(
            lambda index: self._workspace.options.applies_to_all_planes.set_value(index == 0)
        )
        self._preview_checkbox = create_action_checkbox(preview_action)
        self._apply_buttons: dict[str, QPushButton] = {
            name: create_action_button(action, primary=True)
            for name, action in self._controller.actions.items()
        }
        actions = playback.slow_motion_action, playback.step_action, playback.pause_action
        self._playback_buttons = wrap_layout(
            create_row(*(create_icon_button(action, 16) for action in actions), spacing=2)
        )
        options = create_row(
            self._preview_checkbox,
            self._planes_combo_box,
            None,
            self._playback_buttons,
            spacing=2,
        )
        buttons = create_row(create_action_button(playback.cancel_action))
        for button in self._apply_buttons.values():
            buttons.insertWidget(0, button, 1)
        # The label is here so that the controls don't move when a step is applied.
        layout = create_column(self._context_label, options, buttons, spacing=6)
        layout.setContentsMargins(12, 6, 10, 8)
        return wrap_layout(layout, "footer")

    def _update_controls(self) -> None:
        workspace, steps = self._workspace, self._workspace.steps
        current_name, picture = steps.operation, workspace.image.picture
        operation, extension = get_operation(current_name), self._extensions[current_name]
        is_editing = steps.edited_node is not None
        self._arrange_chooser()
        for index, (name, form) in enumerate(self._forms.items()):
            form.setVisible(name == current_name)
            self._apply_buttons[name].setVisible(name == current_name)
            if name == current_name:
                self._chooser_buttons.button(index).setChecked(True)
        is_primary = not is_editing or operation.mask_role == "hole"
        text = extension.get_apply_text(is_editing=not is_primary)
        apply_button = self._apply_buttons[current_name]
        apply_button.setText(text.replace("&", "&&"))
        apply_button.setVisible(bool(text))
        if apply_button.property("primary") != is_primary:  # An edited step needs no button press.
            apply_button.setProperty("primary", is_primary)
            apply_button.style().polish(apply_button)
        self._chooser.setVisible(workspace.view.panel.value == EDIT_PANEL)
        self._context_label.setText(self._describe_context())
        self._instructions_label.setText("" if steps.selected_node else extension.instructions)
        for label in (self._context_label, self._instructions_label):
            label.setVisible(bool(label.text()))
        self._playback_buttons.setVisible(workspace.view.layout.value == INSPECT_LAYOUT)
        self._inside_mask.setVisible(operation.mask_role == "blend" and not steps.edits_mask.value)
        self._preview_checkbox.setVisible(
            extension.has_preview and operation.mask_role != "hole" and not is_editing
        )
        is_stack = picture is not None and len(picture.list_frames()) > 1
        self._planes_combo_box.setVisible(is_stack and operation.mask_role != "none")
        self._show_method()

    def _describe_context(self) -> str:
        steps = self._workspace.steps
        index, node = steps.selected_index, steps.selected_node
        if index is None or node is None:
            return ""
        if steps.edits_mask.value:
            return f"Painting the mask of step {index + 1}, {node.title}. Alt subtracts."
        if steps.edited_node is None:
            return f"Step {index + 1} holds fixed pixels. These settings are for a new step."
        return f"Changes apply to step {index + 1}, {node.title}."

    def _show_method(self) -> None:
        name, box = self._workspace.steps.operation, self._method_combo_box
        methods = _list_methods(name)
        self._method_row.setVisible(bool(methods))
        self._method_label.setText(f"{get_operation(name).label} with")
        with QSignalBlocker(box):
            if [box.itemData(row) for row in range(box.count())] != [m.name for m in methods]:
                box.clear()
                for method in methods:
                    box.addItem(method.label, method.name)
            if methods:
                box.setCurrentIndex(
                    box.findData(self._workspace.parameters.get_values(name)["method"])
                )
                box.setToolTip(format_tooltip(methods[box.currentIndex()].summary))

    def _on_method_selected(self) -> None:
        name, method = self._workspace.steps.operation, self._method_combo_box.currentData()
        if issubclass(get_operation(name).parameter_type, FieldSettings):
            settings = self._workspace.parameters.get_parameters(name)
            assert isinstance(settings, FieldSettings)
            change_parameters(self._window, name, **dict(settings.with_method(method)))
        else:
            change_parameters(self._window, name, method=method)
