"""The open document, its displayed frame and its clean reference."""

from PySide6.QtCore import QObject, Signal

from srf_studio.core.picture import RGB, Frame, Picture
from srf_studio.document.document import Document
from srf_studio.files.levels import compute_default_levels, get_full_scale
from srf_studio.pipeline.node import Node


def _compute_sigma_scale(picture: Picture) -> float | None:
    metadata, full_scale = picture.metadata, get_full_scale(picture.pixels.dtype)
    has_color = picture.samples[:3] == RGB or metadata.icc or metadata.raw
    is_photo = has_color and not (picture.stack_shape or metadata.acquisition)
    is_full_range = is_photo and compute_default_levels(picture) == (0, full_scale)
    return 255 / full_scale if is_full_range else None


class ImageState(QObject):
    document_closing = Signal()
    """Emitted while `document` is None, before each `document_changed`."""
    document_changed = Signal()
    """A document was opened or closed. `picture_changed` follows."""
    picture_changed = Signal()
    """A render has finished, or another frame was selected."""
    history_changed = Signal()
    """The steps, the undo position or the saved state changed. The pixels may not be rendered."""
    frame_changed = Signal()
    mask_changed = Signal(object)
    """Emitted with the changed Rect of the selection mask, or None if any part may have changed."""
    reference_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.document: Document | None = None
        self.frame: Frame = ()
        self.reference: Picture | None = None
        """A clean reference image with the shape and dtype of `picture`."""
        self.baseline_node_id = ""
        """The step whose output is displayed as "Before", instead of the original."""
        self.sigma_scale: float | None = None
        """The factor that gives a photo's σ on the 8-bit scale; None shows the image's units."""

    @property
    def picture(self) -> Picture | None:
        """The last rendered result of the document's steps, or None if no document is open."""
        return None if self.document is None else self.document.picture

    @property
    def nodes(self) -> tuple[Node, ...]:
        return () if self.document is None else self.document.nodes

    def has_picture(self) -> bool:
        return self.document is not None

    def find_node_index(self, node_id: str) -> int | None:
        return next((index for index, node in enumerate(self.nodes) if node.id == node_id), None)

    def set_document(self, document: Document | None) -> None:
        self.document, self.reference, self.frame, self.baseline_node_id = None, None, (), ""
        self.document_closing.emit()
        if document is not None:
            # Z starts at the middle slice, because the end slices are often dark or out of focus.
            lengths = zip(document.picture.axes, document.picture.stack_shape, strict=False)
            self.frame = tuple(length // 2 if axis == "Z" else 0 for axis, length in lengths)
        self.document = document
        self.sigma_scale = None if document is None else _compute_sigma_scale(document.original)
        self.document_changed.emit()
        self.reference_changed.emit()

    def set_frame(self, frame: Frame) -> None:
        if frame != self.frame:
            self.frame = frame
            self.frame_changed.emit()

    def set_reference(self, reference: Picture | None) -> None:
        self.reference = reference
        self.reference_changed.emit()

    def set_baseline_node(self, node_id: str) -> None:
        self.baseline_node_id = node_id
