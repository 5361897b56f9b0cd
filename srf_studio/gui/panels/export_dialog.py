"""The Export dialog: format, size, depth, color space, compression and metadata."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QFormLayout, QLabel, QLayout, QWidget

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import RGB, Frame, Picture
from srf_studio.files.codecs.jpeg import may_reuse_source
from srf_studio.files.color_spaces import COLOR_SPACES
from srf_studio.files.conversion import PlaneLossError, describe_conversions
from srf_studio.files.formats import DNG, JPEG, TIFF, WRITABLE_FORMATS, EncodingOptions, Format
from srf_studio.gui.panels.widgets import (
    Slider,
    create_button,
    create_checkbox,
    create_column,
    create_label,
    create_options_combo_box,
    create_row,
    create_spin_box,
    wrap_layout,
)
from srf_studio.gui.settings_store import read_setting, write_setting
from srf_studio.pipeline.export import ExportOptions, compute_export_size

LOSSY_FORMATS = ("JPEG", "AVIF", "WebP", "JPEG XL")
_OPTIONALLY_LOSSLESS_FORMATS = ("WebP", "JPEG XL")
DEFAULT_QUALITY, _DEFAULT_MAX_SIZE = 95, 2048
_UNCHANGED = "Unchanged"


def create_strip_location_checkbox() -> QCheckBox:
    """Create the "Remove location data" checkbox, whose state is stored in the settings."""
    box = create_checkbox(
        "Remove location data",
        "Leave GPS positions and place names out of the EXIF and the XMP.",
        name="strip_location",
        checked=read_setting("strip_location", False),
    )
    box.toggled.connect(lambda checked: write_setting("strip_location", checked))
    return box


def list_losses(picture: Picture, path: Path, frame: Frame) -> tuple[list[str], Frame | None]:
    """Return what saving to `path` would lose, and `frame` if only one frame can be saved."""
    try:
        return describe_conversions(picture, path), None
    except PlaneLossError:
        message = "This format holds one plane, so only the displayed one is saved. TIFF keeps all."
        return [message, *describe_conversions(picture.only(frame), path)], frame


class ExportDialog(QDialog):
    """Options for `picture`, or for several files if it is None.

    With a single format, as for Save As, the dialog neither reads nor stores the last choices.
    """

    def __init__(
        self, parent: QWidget, formats: Sequence[Format], picture: Picture | None, frame: Frame = ()
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._formats, self._picture, self._frame = formats, picture, frame
        is_export = len(formats) > 1
        self.setWindowTitle("Export" if is_export else f"Save as {formats[0].name}")
        self._create_controls()
        self.form = form = QFormLayout(horizontalSpacing=16, verticalSpacing=10)
        form.addRow("Format", self._format_box)
        form.addRow("Size", self._size_row)
        form.addRow("Bit depth", self._depth_box)
        form.addRow("Color space", self._color_space_box)
        form.addRow("Compression", self._compression_box)
        form.addRow("Compression", self._lossy_controls)
        form.addRow("Metadata", self._metadata_controls)
        form.setRowVisible(self._format_box, is_export)
        for controls in (self._lossy_controls, self._metadata_controls):
            cast(QLabel, form.labelForField(controls)).setAlignment(Qt.AlignmentFlag.AlignTop)
        self._losses_label = create_label(name="losses")
        self._losses_label.setWordWrap(True)
        self.accept_button = create_button(
            "Export…" if is_export else "Save", self.accept, primary=True
        )
        self.accept_button.setDefault(True)
        buttons = create_row(None, create_button("Cancel", self.reject), self.accept_button)
        layout = create_column(form, self._losses_label, buttons, margin=16, spacing=14)
        layout.addStrut(440)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)
        boxes = (self._format_box, self._size_box, self._depth_box, self._color_space_box)
        if is_export:
            self._restore_choices((*boxes, self._compression_box))
            if picture is not None and self._is_format_unsuitable(picture):
                self._format_box.setCurrentIndex(formats.index(TIFF))
        for box in boxes:
            box.currentIndexChanged.connect(self._update_controls)
        for checkbox in (self._lossless_box, self._metadata_box):
            checkbox.toggled.connect(self._update_controls)
        self._max_size_box.valueChanged.connect(self._update_controls)
        self._update_controls()

    @property
    def format(self) -> Format:
        return self._formats[self._format_box.currentIndex()]

    def get_options(self) -> ExportOptions:
        format, keeps_metadata = self.format, self._metadata_box.isChecked()
        if format is DNG:
            return ExportOptions(keeps_metadata=keeps_metadata)
        return ExportOptions(
            round(self._max_size_box.value()) if self._size_box.currentData() else None,
            self._depth_box.currentData() if format.max_bit_depth > 8 else None,
            self._color_space_box.currentData() if self._has_color_space() else None,
            self._compression_box.currentData() if format is TIFF else None,
            keeps_metadata,
        )

    def get_encoding(self) -> EncodingOptions:
        if self.format.name not in LOSSY_FORMATS or self._is_lossless():
            return EncodingOptions()
        is_subsampled = self._subsampling_box.isChecked() and self._has_subsampling()
        return EncodingOptions(round(self._quality_slider.get_value()), is_subsampled)

    def _create_controls(self) -> None:
        def create_box(name: str, tooltip: str, entries: dict[str, object]) -> QComboBox:
            box = create_options_combo_box(f"export_{name}", tooltip, entries)
            box.setMaxVisibleItems(len(WRITABLE_FORMATS))
            return box

        format_names = ("Linear DNG" if f is DNG else f.name for f in self._formats)
        self._format_box = create_box("format", "The file format.", dict.fromkeys(format_names))
        self._size_box = create_box(
            "size", "Photos are never enlarged.", {"Full size": False, "Long edge": True}
        )
        self._max_size_box = create_spin_box("The longer side.", 16, 65_000, suffix=" px")
        self._max_size_box.setObjectName("export_max_size")
        self._max_size_box.setValue(_DEFAULT_MAX_SIZE)
        self._max_size_box.setSingleStep(128)
        self._size_label = create_label(name="note")
        self._size_row = wrap_layout(
            create_row(self._size_box, self._max_size_box, self._size_label, None)
        )
        self._depth_box = create_box(
            "depth", "Bits for each channel.", {_UNCHANGED: None, "8 bits": 8, "16 bits": 16}
        )
        spaces = {space.label: name for name, space in COLOR_SPACES.items()}
        self._color_space_box = create_box(
            "color_space",
            "Convert the colors, and embed the profile.",
            {_UNCHANGED: None, **spaces},
        )
        self._compression_box = create_box(
            "compression",
            "All of these are lossless.",
            {_UNCHANGED: None, "None": "none", "LZW": "lzw", "ZIP": "deflate"},
        )
        self._lossless_box = create_checkbox(
            "",
            "No further loss where the image is unchanged.",
            name="export_lossless",
            checked=True,
        )
        tooltip = "Higher keeps more detail, in a larger file."
        self._quality_slider = Slider(
            "Quality", 1, 100, tooltip, value=DEFAULT_QUALITY, name="quality"
        )
        self._subsampling_box = create_checkbox(
            "Store color at half resolution", "A smaller file, with softer color edges."
        )
        self._lossy_controls = wrap_layout(
            create_column(self._lossless_box, self._quality_slider, self._subsampling_box)
        )
        self._metadata_box = create_checkbox(
            "Keep camera data, captions and keywords",
            "The EXIF, XMP and IPTC data. The color profile and the list of steps are always kept.",
            name="export_metadata",
            checked=True,
        )
        self.strip_location_box = create_strip_location_checkbox()
        self._metadata_controls = wrap_layout(
            create_column(self._metadata_box, self.strip_location_box)
        )

    def _restore_choices(self, boxes: Sequence[QComboBox]) -> None:
        for box in boxes:
            box.setCurrentText(read_setting(box.objectName(), ""))
        self._max_size_box.setValue(read_setting("export_max_size", _DEFAULT_MAX_SIZE))
        self._quality_slider.set_value(read_setting("export_quality", DEFAULT_QUALITY))
        self._metadata_box.setChecked(read_setting("export_metadata", True))

        def store_choices() -> None:
            for box in boxes:
                write_setting(box.objectName(), box.currentText())
            write_setting("export_max_size", round(self._max_size_box.value()))
            write_setting("export_quality", round(self._quality_slider.get_value()))
            write_setting("export_metadata", self._metadata_box.isChecked())

        self.accepted.connect(store_choices)

    def _is_format_unsuitable(self, picture: Picture) -> bool:
        """Return whether the format, which may have been chosen for a photo, would lose data.

        A photo may lose its depth, but only in a format that the user has chosen before.
        """
        try:
            messages = describe_conversions(picture, Path("image" + self.format.extensions[0]))
        except InvalidInputError:
            return True
        is_selected = read_setting(self._format_box.objectName(), "") or picture.metadata.raw
        if picture.metadata.acquisition:
            return bool(messages)
        return not (is_selected or self.format.holds_dtype(picture.pixels.dtype.name))

    def _has_color_space(self) -> bool:
        is_rgb = self._picture is None or self._picture.samples[:3] == RGB
        return is_rgb and "metadata" in self.format.features and self.format is not DNG

    def _has_subsampling(self) -> bool:
        return self.format.name in ("JPEG", "AVIF")

    def _may_reuse_source(self) -> bool:
        options = self.get_options()
        is_converted = options.max_size or options.color_space
        return (
            self.format is JPEG
            and not is_converted
            and self._picture is not None
            and may_reuse_source(self._picture)
        )

    def _has_lossless_option(self) -> bool:
        return self._may_reuse_source() or self.format.name in _OPTIONALLY_LOSSLESS_FORMATS

    def _is_lossless(self) -> bool:
        return self._has_lossless_option() and self._lossless_box.isChecked()

    def _update_controls(self) -> None:
        format, options = self.format, self.get_options()
        for control, is_visible in (
            (self._size_row, format is not DNG),
            (self._depth_box, format is not DNG and format.max_bit_depth > 8),
            (self._color_space_box, self._has_color_space()),
            (self._compression_box, format is TIFF),
            (self._lossy_controls, format.name in LOSSY_FORMATS),
            (self._metadata_controls, "metadata" in format.features),
        ):
            self.form.setRowVisible(control, is_visible)
        self._max_size_box.setVisible(options.max_size is not None)
        if self._picture is not None:
            height, width = compute_export_size(self._picture.size, options.max_size)
            self._size_label.setText(f"{width} × {height}")
        self._lossless_box.setText(
            "Keep the original's compression" if format is JPEG else "Lossless"
        )
        self._lossless_box.setVisible(self._has_lossless_option())
        self._subsampling_box.setVisible(self._has_subsampling())
        for control in (self._quality_slider, self._subsampling_box):
            control.setDisabled(self._is_lossless())
        self.strip_location_box.setEnabled(options.keeps_metadata)
        self._show_losses(options)

    def _show_losses(self, options: ExportOptions) -> None:
        picture, format, messages, is_valid = self._picture, self.format, list[str](), True
        if picture is not None:
            # A photographer expects a developed RAW file to take the format's depth.
            bit_depth = options.bit_depth or (
                picture.metadata.raw and min(format.max_bit_depth, 16)
            )
            if bit_depth:
                zero = np.zeros((), f"uint{bit_depth}")
                picture = picture.with_pixels(np.broadcast_to(zero, picture.pixels.shape))
            try:
                messages, _ = list_losses(
                    picture, Path("image" + format.extensions[0]), self._frame
                )
            except InvalidInputError as error:
                messages, is_valid = [str(error)], options.max_size is not None
        if format is DNG:
            messages.append("White balance and exposure stay adjustable in another RAW editor.")
        self._losses_label.setText("\n\n".join(messages))
        self._losses_label.setVisible(bool(messages))
        self.accept_button.setEnabled(is_valid)
