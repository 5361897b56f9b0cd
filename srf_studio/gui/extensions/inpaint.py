"""Inpaint: healing single strokes, guides, variants, and Find Dust."""

from srf_studio.gui.canvas.mask_overlay import MaskEdit
from srf_studio.gui.controllers.defects import DefectController
from srf_studio.gui.controllers.guides import GuideController
from srf_studio.gui.controllers.variants import VariantController
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.bindings import bind_checkbox
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    create_action_button,
    create_checkbox,
    create_row,
)


class InpaintExtension(Extension):
    instructions = "Paint over what should go, then press Remove."

    def create_controls(self) -> list[LayoutItem]:
        masks, options = self.controllers.masks, self.workspace.options
        masks.heal_requested.connect(self._enqueue_heal)
        variants = VariantController(self.window, self.controllers.document)
        tooltip = "Fill each stroke as soon as the button is released."
        heal_checkbox = create_checkbox("Heal as you paint", tooltip, name="heal")
        return [
            create_row(
                bind_checkbox(heal_checkbox, options.heals_strokes),
                None,
                create_action_button(variants.retry_action),
            ),
            variants.list_widget,
            GuideController(self).controls,
            DefectController(self.window, self.controllers.document, masks.editor).controls,
        ]

    def _enqueue_heal(self, stroke: MaskEdit) -> None:
        self.append_stroke(
            stroke,
            self.workspace.parameters.inpaint,
            "Heal",
            covers_halo=self.workspace.options.covers_halos.value,
        )
