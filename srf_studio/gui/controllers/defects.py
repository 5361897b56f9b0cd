"""Find Dust: proposes a mask, which the detector's settings update until the next edit."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import cast

from PySide6.QtCore import QObject, QTimer

from srf_studio.core.arrays import Array
from srf_studio.core.picture import Picture
from srf_studio.files.digests import get_file_digest
from srf_studio.files.masks import get_infrared_channel, read_infrared
from srf_studio.gui import dialogs
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.canvas.selection import combine_masks, count_mask_regions
from srf_studio.gui.canvas.warping import warp_pyramid
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.mask_editing import MaskEditor, MaskSelector
from srf_studio.gui.panels.bindings import bind_checkbox
from srf_studio.gui.panels.form import ParameterForm
from srf_studio.gui.panels.widgets import (
    create_button_row,
    create_checkbox,
    create_column,
    create_heading,
    wrap_layout,
)
from srf_studio.gui.window import MainWindow
from srf_studio.operations.remove_defects import DefectParameters
from srf_studio.restore.defects import compute_defect_scores, threshold_defect_scores

_OPERATION = "remove_defects"


def _remove_infrared(picture: Picture) -> Picture:
    """Drop any embedded infrared channel, which the detector would otherwise use."""
    picture = replace(picture, other_pages=())
    if "extra" not in picture.samples:
        return picture
    count = picture.list_planes(picture.list_frames()[0])[-1].samples.stop
    return replace(picture, pixels=picture.pixels[..., :count], samples=picture.samples[:count])


class DefectController(QObject):
    def __init__(
        self, window: MainWindow, document_controller: DocumentController, editor: MaskEditor
    ) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._document_controller, self._editor = document_controller, editor
        self._infrared: Array | None = None
        """In the geometry of the original."""
        self._score_cache: dict[object, Array] = {}
        self._proposal_state: str | None = None
        """The document's state after the last detection."""
        self._has_proposal_edit = False
        add_action = partial(
            window.add_action, "Restore", enabled=document_controller.can_start_task
        )
        actions = {
            "find_dust": add_action(
                "&Find Dust and Scratches",
                self._detect_defects,
                name="find_dust",
                shortcut="Ctrl+Shift+D",
            ),
            "load_infrared": add_action(
                "&Load Infrared Channel…",
                self._load_infrared,
                name="load_infrared",
                tooltip="A film scanner's infrared channel, from a file of its own",
            ),
        }
        window.get_menu("Restore").addSeparator()
        uses_infrared = self._workspace.options.uses_infrared
        tooltip = "Film lets infrared through and dust doesn't, so it shows the dust alone."
        self._infrared_checkbox = bind_checkbox(
            create_checkbox("Use the infrared channel", tooltip, name="use_infrared"), uses_infrared
        )
        advanced_fields = [f.name for f in DefectParameters.describe_fields() if f.hints.advanced]
        self.controls = wrap_layout(
            create_column(
                create_heading("Dust and scratches"),
                create_button_row(actions, find_dust="Find Dust", load_infrared="Infrared File…"),
                ParameterForm(
                    window, _OPERATION, excluded_fields=advanced_fields, name_prefix="find_dust"
                ),
                self._infrared_checkbox,
            )
        )
        self._debounce_timer = QTimer(self, singleShot=True, interval=60)
        self._debounce_timer.timeout.connect(self._update_proposal)
        self._workspace.parameters.edited.connect(self._on_parameters_edited)
        uses_infrared.changed.connect(self._debounce_timer.start)
        self._workspace.image.document_changed.connect(self._reset_state)
        self._workspace.image.picture_changed.connect(self._clear_score_cache)

    def _reset_state(self) -> None:
        document, self._proposal_state = self._workspace.image.document, None
        self._set_infrared(None if document is None else get_infrared_channel(document.original))

    def _clear_score_cache(self) -> None:
        self._score_cache = {}

    def _set_infrared(self, infrared: Array | None) -> None:
        self._infrared = infrared
        self._clear_score_cache()
        self._infrared_checkbox.setVisible(infrared is not None)

    def _load_infrared(self) -> None:
        def on_loaded(infrared: Array) -> None:
            self._set_infrared(infrared)
            self._workspace.options.uses_infrared.set_value(True)
            self._detect_defects()

        if path := dialogs.prompt_open_path(
            self._window, "Load Infrared Channel", dialogs.build_image_filter()
        ):
            self._document_controller.enqueue_job(
                partial(read_infrared, path, self._document_controller.document.original.size),
                on_done=on_loaded,
                label=f"Opening {path.name}",
            )

    def _on_parameters_edited(self, operation: str) -> None:
        if operation == _OPERATION and self._workspace.steps.operation == "inpaint":
            self._debounce_timer.start()

    def _update_proposal(self) -> None:
        document = self._workspace.image.document
        if self._window.jobs.main_runner.busy:
            self._debounce_timer.start()
        elif self._score_cache and document and self._proposal_state == document.state:
            self._detect_defects()

    def _detect_defects(self) -> None:
        def replace_proposal() -> None:
            controller = self._document_controller
            is_current = self._score_cache and self._proposal_state == controller.document.state
            if is_current and self._has_proposal_edit:
                controller.apply_edit(lambda document: document.seek_history(document.position - 1))
            self._propose_mask()

        self._window.choose_operation("inpaint")
        self._document_controller.enqueue_task(replace_proposal)

    def _propose_mask(self) -> None:
        workspace, document = self._workspace, self._document_controller.document
        frame, score_cache, position = workspace.image.frame, self._score_cache, document.position
        infrared = self._infrared if workspace.options.uses_infrared.value else None
        parameters = cast(DefectParameters, workspace.parameters.get_parameters(_OPERATION))
        defect_count: int | None = None

        def align_infrared() -> Array | None:
            if infrared is None:
                return None
            source_spec, spec = (
                document.get_input_spec(index).with_dtype(infrared.dtype)
                for index in (0, len(document.nodes))
            )
            pyramid = Pyramid(infrared.reshape(*source_spec.size, -1))
            return warp_pyramid(pyramid, source_spec, spec).read_region(spec.bounds)

        def prepare_selector() -> Generator[object, None, MaskSelector]:
            nonlocal defect_count
            model_digest = parameters.model and get_file_digest(parameters.model)
            cache_key = infrared is not None, parameters.with_changes(sensitivity=0), model_digest
            if cache_key not in score_cache:
                score_cache[cache_key] = yield from compute_defect_scores(
                    _remove_infrared(document.picture),
                    frame,
                    defect_size=parameters.defect_size,
                    infrared=align_infrared(),
                    model=parameters.model,
                )
            detected_mask = threshold_defect_scores(score_cache[cache_key], parameters.sensitivity)
            defect_count = count_mask_regions(detected_mask)
            return partial(combine_masks, selected=detected_mask, additive=True)

        def show_summary() -> None:
            self._proposal_state = document.state
            self._has_proposal_edit = document.position > position
            if self._has_proposal_edit:
                self._window.show_status(
                    f"Marked {defect_count} region{'' if defect_count == 1 else 's'}."
                    " Erase what is no defect, then press Remove."
                )
            elif defect_count is not None:
                self._window.show_status(
                    "Nothing was marked. Raise Sensitivity, or paint with the brush."
                )

        self._editor.prepare_and_change_mask(
            "Find Dust", prepare_selector, show_summary, current_plane_only=True
        )
