"""Named pipelines, shared with the command line and Python."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDialog, QLineEdit

from srf_studio.batch.presets import SUFFIX, Preset, get_preset_path, list_preset_names
from srf_studio.document.document import DirtyRegions, Document
from srf_studio.gui import dialogs
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.panels.collapsible_section import CollapsibleSection
from srf_studio.gui.panels.widgets import (
    create_button,
    create_button_row,
    create_checkbox,
    create_column,
    create_combo_box,
    create_note,
    create_row,
)
from srf_studio.gui.window import MainWindow
from srf_studio.gui.workspace import Workspace
from srf_studio.operations import FIXED_PIXELS
from srf_studio.pipeline.node import Node, generate_id
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.settings import DenoiseSettings

_FILE_FILTER = f"SRF Studio preset (*{SUFFIX})"


def list_portable_nodes(workspace: Workspace, *, with_masks: bool) -> list[Node]:
    """Return the enabled steps that can run on another image, and any previewed step."""
    run = workspace.runs.current
    nodes = [*workspace.image.nodes, *([run.node] if run and run.preview else [])]
    return [
        node.reset_image_specific_parameters()
        for node in nodes
        if node.enabled
        and node.operation != FIXED_PIXELS
        and (with_masks or not (node.has_mask or node.frames))
    ]


def merge_preset_nodes(nodes: Sequence[Node], preset_nodes: Sequence[Node]) -> list[Node]:
    """Return `nodes` with `preset_nodes` in place of the unmasked steps of the same operations."""
    operations = {node.operation for node in preset_nodes}
    is_replaced = [node.operation in operations and not node.has_mask for node in nodes]
    index = is_replaced.index(True) if any(is_replaced) else len(nodes)
    remaining_nodes = [
        node for node, replaced in zip(nodes, is_replaced, strict=True) if not replaced
    ]
    new_nodes = [node.with_changes(id=generate_id()) for node in preset_nodes]
    return [*remaining_nodes[:index], *new_nodes, *remaining_nodes[index:]]


def _attach_noise_profile(document: Document, node: Node) -> Node:
    """Give a denoising step that measures its noise the profile of that step's input."""
    if not _measures_noise(node):
        return node
    assert isinstance(node.parameters, DenoiseSettings)
    ids = [step.id for step in document.nodes]
    picture = document.get_input(ids.index(node.id) if node.id in ids else len(ids))
    profile = Denoiser(picture, node.parameters).noise
    return node.with_changes(parameters=node.parameters.with_changes(noise=profile))


def _measures_noise(node: Node) -> bool:
    settings = node.parameters
    return isinstance(settings, DenoiseSettings) and (settings.noise, settings.sigma) == (
        None,
        None,
    )


class PresetController(QObject):
    def __init__(self, window: MainWindow, document_controller: DocumentController) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._document_controller = document_controller
        self._runner = window.jobs.create_runner()
        self._combo_box = create_combo_box(
            "Apply saved steps. The command line takes their names after --preset."
        )
        self._combo_box.setObjectName("presets")
        self._combo_box.setAccessibleName("Preset")
        self._combo_box.setPlaceholderText("Apply a preset")
        self._combo_box.textActivated.connect(lambda name: self._load_preset(get_preset_path(name)))
        window.add_menu("Restore", "P&resets")
        add_action = partial(
            window.add_action, "Presets", enabled=window.workspace.image.has_picture
        )
        actions = {
            "save": add_action("&Save as Preset…", self._prompt_preset_name, name="save_preset"),
            "delete": add_action(
                "&Delete Preset",
                self._confirm_delete,
                name="delete_preset",
                enabled=lambda: self._combo_box.currentIndex() >= 0,
            ),
        }
        add_action("&Apply from a File…", self._import_preset, name="import_preset")
        add_action("&Write to a File…", self._export_preset, name="export_preset")
        self.controls = CollapsibleSection(
            "Presets", self._combo_box, create_button_row(actions, save="Save…", delete="Delete")
        )
        self._combo_box.currentIndexChanged.connect(window.update_actions)
        self._populate_presets()

    def _populate_presets(self, selected_name: str = "") -> None:
        self._combo_box.clear()
        self._combo_box.addItems(list_preset_names())
        self._combo_box.setCurrentIndex(self._combo_box.findText(selected_name))
        self._combo_box.setEnabled(self._combo_box.count() > 0)

    def _list_nodes(self, *, with_masks: bool) -> list[Node]:
        """Return the steps to save. Without any, they are the current denoising settings."""
        nodes = list_portable_nodes(self._workspace, with_masks=with_masks)
        return nodes or [Node("denoise", self._workspace.parameters.denoise)]

    def _load_preset(self, path: Path) -> None:
        def apply_preset(preset: Preset, document: Document) -> DirtyRegions:
            nodes = merge_preset_nodes(document.nodes, preset.nodes)
            return document.set_nodes(f"Preset {preset.name}", nodes)

        def on_loaded(preset: Preset) -> None:
            if self._workspace.image.has_picture():
                self._document_controller.enqueue_edit(partial(apply_preset, preset))

        self._runner.start_job(partial(Preset.load, path), on_done=on_loaded)

    def _prompt_preset_name(self) -> None:
        self._prompt_options("Save as Preset", self._confirm_save)

    def _prompt_options(
        self, title: str, on_accepted: Callable[[str, Callable[[], list[Node]]], object]
    ) -> None:
        """Ask for a name and the steps; `on_accepted` gets a function to call in a worker."""
        dialog, document = QDialog(self._window), self._document_controller.document
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle(title)
        name_edit = QLineEdit(placeholderText="Name")
        name_edit.setMinimumWidth(340)
        name_edit.setObjectName("preset_name")
        tooltip = "Treat a whole series alike, instead of measuring each image."
        noise_box = create_checkbox("Include this image's noise profile", tooltip)
        tooltip = "Such steps suit only images of this size, as with dust on one sensor."
        masks_box = create_checkbox("Include steps with masks", tooltip)
        nodes_by_choice = {choice: self._list_nodes(with_masks=choice) for choice in (False, True)}
        steps_label, save_button = create_note(), create_button("Save", dialog.accept, primary=True)
        save_button.setDefault(True)

        def update_controls() -> None:
            nodes = nodes_by_choice[masks_box.isChecked()]
            steps_label.setText("Steps: " + ", ".join(node.title for node in nodes))
            noise_box.setVisible(any(map(_measures_noise, nodes)))
            save_button.setEnabled(bool(name_edit.text().strip()))

        def accept_options() -> None:
            nodes, with_noise = nodes_by_choice[masks_box.isChecked()], noise_box.isChecked()
            on_accepted(
                name_edit.text().strip(),
                lambda: [_attach_noise_profile(document, n) if with_noise else n for n in nodes],
            )

        buttons = create_row(None, create_button("Cancel", dialog.reject), save_button)
        dialog.setLayout(
            create_column(name_edit, steps_label, noise_box, masks_box, buttons, margin=16)
        )
        masks_box.setVisible(nodes_by_choice[False] != nodes_by_choice[True])
        masks_box.toggled.connect(update_controls)
        name_edit.textChanged.connect(update_controls)
        dialog.accepted.connect(accept_options)
        update_controls()
        dialog.open()

    def _confirm_save(self, name: str, create_nodes: Callable[[], list[Node]]) -> None:
        save_preset = partial(
            self._runner.start_job,
            lambda: Preset(name=name, steps=create_nodes()).save(),
            on_done=lambda _: self._populate_presets(name),
        )
        if name in list_preset_names():
            text = f"Replace the preset {name}?"
            dialogs.create_question_box(self._window, text, "", {"Replace": save_preset}).open()
        else:
            save_preset()

    def _confirm_delete(self) -> None:
        name = self._combo_box.currentText()
        delete_preset = partial(
            self._runner.start_job,
            get_preset_path(name).unlink,
            on_done=lambda _: self._populate_presets(),
        )
        dialogs.create_question_box(
            self._window, f"Delete the preset {name}?", "", {"Delete": delete_preset}
        ).open()

    def _import_preset(self) -> None:
        if path := dialogs.prompt_open_path(self._window, "Apply Preset", _FILE_FILTER):
            self._load_preset(path)

    def _export_preset(self) -> None:
        def write_preset(name: str, create_nodes: Callable[[], list[Node]]) -> None:
            file_name = get_preset_path(name).name
            if path := dialogs.prompt_save_path(
                self._window, "Write Preset", file_name, _FILE_FILTER
            ):
                self._runner.start_job(
                    lambda: Preset(name=name, steps=create_nodes()).save(path),
                    on_done=lambda _: self._window.show_status(f"Saved {path.name}."),
                )

        self._prompt_options("Write Preset", write_preset)
