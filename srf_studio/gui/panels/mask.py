"""The options of the mask tools, displayed whenever a mask is in use."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from srf_studio.gui.panels.bindings import bind_checkbox, bind_slider
from srf_studio.gui.panels.collapsible_section import CollapsibleSection
from srf_studio.gui.panels.widgets import (
    Slider,
    create_action_checkbox,
    create_button_row,
    create_checkbox,
    create_column,
    wrap_layout,
)
from srf_studio.gui.state.options import MAX_BRUSH_SIZE
from srf_studio.gui.workspace import Workspace


class MaskPanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, options = workspace, workspace.options
        tooltip = "The brush's diameter. The keys [ and ] change it, and so does a pen's pressure."
        brush_size = Slider(
            "Brush size", 1, MAX_BRUSH_SIZE, tooltip, name="brush_size", suffix=" px", curve=3
        )
        tooltip = "How far a color may differ from the one that you click."
        tolerance = Slider("Tolerance", 0, 100, tooltip, name="tolerance", suffix="%")
        tooltip = "Stay within one patch of color."
        contiguous = create_checkbox("Connected pixels only", tooltip, name="contiguous")
        tooltip = "Uncheck it to give the displayed plane a mask of its own."
        self._all_planes = create_checkbox("Draw on all planes", tooltip, name="mask_all_planes")
        tooltip = "Extend what you mark over the blurred edge or glow of the object."
        self._covers_halos = create_checkbox("Extend over halos", tooltip, name="cover_halos")
        tooltip = "How strongly the mask covers the image on screen."
        opacity = Slider("Overlay opacity", 5, 100, tooltip, name="mask_opacity", suffix="%")
        wand_options = wrap_layout(
            create_column(
                bind_slider(tolerance, options.tolerance, 100),
                bind_checkbox(contiguous, options.selects_contiguous),
            )
        )
        self.setLayout(
            create_column(
                bind_slider(brush_size, options.brush_size),
                wand_options,
                bind_checkbox(self._covers_halos, options.covers_halos),
                bind_checkbox(self._all_planes, options.draws_on_all_planes),
                create_button_row(
                    actions,
                    grow_mask="Grow",
                    shrink_mask="Shrink",
                    invert_mask="Invert",
                    clear_mask="Clear",
                ),
                CollapsibleSection(
                    "Mask file and overlay",
                    create_button_row(
                        actions, load_mask="Load…", save_mask="Save…", mask_colour="Color…"
                    ),
                    bind_slider(opacity, options.overlay_opacity, 100),
                    create_action_checkbox(actions["hide_mask"]),
                ),
            )
        )
        wand_options.hide()
        actions["by_colour"].toggled.connect(wand_options.setVisible)
        for signal in (
            workspace.image.document_changed,
            workspace.steps.selection_changed,
            workspace.steps.edits_mask.changed,
            options.limits_to_mask.changed,
        ):
            signal.connect(self._update_visibility)

    def _update_visibility(self) -> None:
        workspace, picture = self._workspace, self._workspace.image.picture
        self.setVisible(workspace.is_mask_in_use())
        self._covers_halos.setVisible(
            workspace.steps.operation == "inpaint" and not workspace.steps.edits_mask.value
        )
        is_stack = picture is not None and len(picture.list_frames()) > 1
        self._all_planes.setVisible(is_stack and not workspace.steps.edits_mask.value)
