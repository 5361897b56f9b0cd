"""Remove Defects: the mask tools review and edit the defects that a step has detected."""

from functools import partial
from typing import cast

import numpy as np

from srf_studio.core.masks import MaskLayer
from srf_studio.core.picture import Frame
from srf_studio.gui.controllers.mask_editing import replace_frame_mask
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.form import ParameterForm
from srf_studio.gui.panels.widgets import LayoutItem, create_button, create_note, create_row
from srf_studio.gui.step_preview import compute_step_map
from srf_studio.operations.remove_defects import DefectParameters
from srf_studio.pipeline.node import Node
from srf_studio.restore.progress import ProgressGenerator


def _get_edited_mask(node: Node, frame: Frame) -> MaskLayer | None:
    return dict(cast(DefectParameters, node.parameters).edited_masks).get(frame)


class RemoveDefectsExtension(Extension):
    """It is the `StepMaskStore` of its operation."""

    instructions = "Finds and fills dust and scratches. You can review them afterwards."
    replaced_fields = tuple(DefectParameters.model_fields)

    def create_controls(self) -> list[LayoutItem]:
        self._detection: tuple[object, MaskLayer | None] = (None, None)
        """The result of `_get_detection_key`, and the mask that was detected for it."""
        self.controllers.masks.editor.step_mask_stores[self.operation] = self
        steps, image = self.workspace.steps, self.workspace.image
        self._form = ParameterForm(self.window, self.operation)
        self._review_button = create_button(
            "Review Mask", lambda: steps.edits_mask.set_value(self._review_button.isChecked())
        )
        self._review_button.setCheckable(True)
        self._review_button.setToolTip("Display the defects, to erase or add some")
        self._reset_button = create_button("Detect Again", self._discard_edited_mask)
        self._reset_button.setToolTip("Discard the changes to the mask")
        self._note = create_note("The edited mask replaces the detection and its settings.")
        for signal in (image.picture_changed, steps.edits_mask.changed):
            signal.connect(self._prepare_displayed_mask)
        for signal in (
            image.history_changed,
            image.frame_changed,
            steps.selection_changed,
            steps.edits_mask.changed,
        ):
            signal.connect(self._update_controls)
        return [create_row(self._review_button, self._reset_button), self._note, self._form]

    def prepare_mask(self, node_id: str, frame: Frame) -> None:
        controller = self.controllers.document

        def detect_defects(index: int) -> ProgressGenerator[MaskLayer]:
            document = controller.document
            node, size = document.nodes[index], document.get_input_spec(index).size
            defects = yield from compute_step_map(document, index, node, frame, "defects")
            return MaskLayer.from_array(np.zeros(size, bool) if defects is None else defects)

        def store_detection(key: object, mask: MaskLayer) -> None:
            self._detection = key, mask
            self.controllers.masks.update_step_mask()

        def start_detection() -> None:
            index = self.workspace.image.find_node_index(node_id)
            if index is not None and self.get_mask(index, frame) is None:
                stop_review = partial(self.workspace.steps.edits_mask.set_value, False)
                self.window.jobs.main_runner.start_job(
                    partial(detect_defects, index),
                    on_done=partial(store_detection, self._get_detection_key(index, frame)),
                    on_cancelled=stop_review,
                    label="Finding defects",
                )

        index = self.workspace.image.find_node_index(node_id)
        if index is not None and self.get_mask(index, frame) is None:
            controller.enqueue_task(start_detection)

    def get_mask(self, index: int, frame: Frame) -> MaskLayer | None:
        document = self.controllers.document.document
        if mask := _get_edited_mask(document.nodes[index], frame):
            spec = document.get_input_spec(index)
            return spec.map_mask(mask, spec)
        key, mask = self._detection
        return mask if key == self._get_detection_key(index, frame) else None

    def replace_mask(self, index: int, frame: Frame, mask: MaskLayer) -> Node:
        document = self.controllers.document.document
        node, spec = document.nodes[index], document.get_input_spec(index)
        if node.get_mask(frame) is not None:  # It would exclude defects painted outside it.
            full_mask = MaskLayer.from_array(np.ones(spec.size, bool))
            node = (
                replace_frame_mask(node, frame, full_mask)
                if frame
                else node.with_changes(mask=None)
            )
        parameters = cast(DefectParameters, node.parameters)
        return node.with_changes(
            parameters=parameters.with_edited_mask(spec.anchor_mask(mask), frame)
        )

    def _get_detection_key(self, index: int, frame: Frame) -> object:
        document = self.controllers.document.document
        return document.nodes[: index + 1], document.file_digests, document.id, frame

    def _prepare_displayed_mask(self) -> None:
        steps, node = self.workspace.steps, self.workspace.steps.selected_node
        if steps.edits_mask.value and node is not None and node.operation == self.operation:
            self.prepare_mask(node.id, self.workspace.image.frame)

    def _discard_edited_mask(self) -> None:
        parameters = cast(
            DefectParameters, self.workspace.parameters.get_parameters(self.operation)
        )
        self.workspace.parameters.set_parameters(
            self.operation, parameters.with_edited_mask(None, self.workspace.image.frame)
        )

    def _update_controls(self) -> None:
        steps = self.workspace.steps
        node = steps.edited_node if steps.operation == self.operation else None
        is_edited = bool(node and _get_edited_mask(node, self.workspace.image.frame))
        self._review_button.setEnabled(node is not None)
        self._review_button.setChecked(node is not None and steps.edits_mask.value)
        self._reset_button.setEnabled(is_edited)
        self._note.setVisible(is_edited)
        self._form.setEnabled(not is_edited)
