"""Rotate: quarter turns, a fine slider, and a tool that levels a drawn line."""

import math

from PySide6.QtCore import QLineF

from srf_studio.gui.canvas.mask_tools import LineTool
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    Slider,
    create_action_button,
    create_button,
    create_row,
)
from srf_studio.gui.theme import create_icon


class RotateExtension(Extension):
    instructions = "Drag along a line that should be horizontal or vertical, then press Rotate."
    replaced_fields = ("angle",)

    def create_controls(self) -> list[LayoutItem]:
        action = self.add_tool(
            LineTool(self.window.canvas, lambda line, _: self._level_line(line)),
            "Straighten",
            name="straighten",
            icon="spirit-level",
            shortcut="S",
            tooltip="drag along a line that should be horizontal or vertical",
        )
        tooltip = "Degrees counter-clockwise. The image is cropped to keep its shape."
        self._slider = Slider(
            "Angle", -45, 45, tooltip, name="rotate_angle", suffix="°", decimals=2
        )
        self._slider.changed.connect(self._set_tilt)
        self._quarter_turn_count = 0
        self.workspace.parameters.changed.connect(self._show_tilt)
        buttons = [
            create_button("Left", lambda: self._set_angle(self.get_value("angle") + 90)),
            create_button("Right", lambda: self._set_angle(self.get_value("angle") - 90)),
        ]
        for button, side in zip(buttons, ("left", "right"), strict=True):
            button.setIcon(create_icon(f"rotate-{side}"))
            button.setToolTip(f"Turn 90° to the {side}")
        return [self._slider, create_row(*buttons, create_action_button(action, "Draw a Line"))]

    def _show_tilt(self) -> None:
        angle = self.get_value("angle")
        # At ±45° both quarter turns are equally near, so keep the one that the slider started from.
        if abs(angle - 90 * self._quarter_turn_count) > 45:
            self._quarter_turn_count = round(angle / 90)
        self._slider.set_value(angle - 90 * self._quarter_turn_count)

    def _set_tilt(self, tilt: float) -> None:
        self._set_angle(90 * self._quarter_turn_count + tilt, self._slider.drag_id)

    def _set_angle(self, angle: float, drag_id: object = None) -> None:
        self.change_values(drag_id, angle=round(math.fmod(angle, 360), 2))

    def _level_line(self, line: QLineF) -> None:
        workspace, run = self.workspace, self.workspace.runs.current
        node = run.node if run is not None and run.preview else workspace.steps.edited_node
        displayed_angle = self.get_value("angle") if node is not None and node.enabled else 0
        self._set_angle(displayed_angle - ((line.angle() + 45) % 90 - 45))
