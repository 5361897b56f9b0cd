"""The current operation and the selected step of the history."""

from PySide6.QtCore import QObject, Signal

from srf_studio.gui.state.image import ImageState
from srf_studio.gui.state.observable import Observable
from srf_studio.gui.state.parameters import ParameterState
from srf_studio.operations import get_operation, list_operations
from srf_studio.pipeline.node import Node
from srf_studio.restore import methods


def is_geometric(operation: str) -> bool:
    """Return whether `operation` may change the image's size, coordinates or dtype."""
    return get_operation(operation).mask_role == "none"


class StepState(QObject):
    """The form edits the selected step if it has the current operation, and else a new step."""

    selection_changed = Signal()
    """`operation` or `selected_id` changed."""
    operation_selected = Signal()
    """The user chose `operation` in the operation chooser."""

    def __init__(self, image: ImageState, parameters: ParameterState) -> None:
        super().__init__(image)
        self._image, self._parameters = image, parameters
        self.operation = "denoise"
        self.selected_id = ""
        self.edits_mask = Observable(self, False)
        """Whether the mask tools change the selected step's mask, not the selection mask."""
        self.shows_input = Observable(self, False)
        """Whether the canvas displays the selected step's input, as the crop tool requires."""
        image.history_changed.connect(self._follow_history)
        image.document_closing.connect(self._clear_image_parameters)
        image.document_changed.connect(self._load_last_parameters)

    @property
    def selected_index(self) -> int | None:
        return self._image.find_node_index(self.selected_id)

    @property
    def selected_node(self) -> Node | None:
        return None if (index := self.selected_index) is None else self._image.nodes[index]

    @property
    def edited_node(self) -> Node | None:
        """The step that the form changes, or None if it sets up a new step."""
        node = self.selected_node
        return node if node is not None and node.operation == self.operation else None

    @property
    def field_operation(self) -> methods.Operation:
        """The operation whose random-field model the inspection tools describe."""
        return "inpaint" if self.operation == "inpaint" else "denoise"

    @property
    def displayed_step_count(self) -> int:
        """The number of steps on the canvas: all, unless a tool needs an earlier geometry."""
        nodes, index = self._image.nodes, self.selected_index
        if index is not None and self.shows_input.value:
            return index
        if index is not None and self.edits_mask.value:
            for later_index, node in enumerate(nodes[index:], index):
                if node.enabled and is_geometric(node.operation):
                    return later_index
        return len(nodes)

    def get_input_index(self, operation: str) -> int:
        """Return the index of the step that `operation`'s parameters belong to, or of a new one."""
        node = self.selected_node
        is_selected = node is not None and node.operation == operation
        node_id = self.selected_id if is_selected else self._get_default_id(operation)
        index = self._image.find_node_index(node_id)
        return len(self._image.nodes) if index is None else index

    def choose_operation(self, operation: str) -> None:
        self.edits_mask.set_value(False)
        self.select_operation(operation)
        self.operation_selected.emit()

    def select_operation(self, operation: str) -> None:
        self._set_selection(operation, self._get_default_id(operation))

    def select_node(self, node_id: str) -> None:
        if (index := self._image.find_node_index(node_id)) is not None:
            operation = self._image.nodes[index].operation
            self._set_selection(
                operation if operation in list_operations() else self.operation, node_id
            )

    def _get_default_id(self, operation: str) -> str:
        """Return the last step of `operation`. A new hole gets a new step, so fills have none."""
        if get_operation(operation).mask_role == "hole":
            return ""
        nodes = reversed(self._image.nodes)
        return next((node.id for node in nodes if node.operation == operation), "")

    def _set_selection(self, operation: str, node_id: str) -> None:
        has_changed = (operation, node_id) != (self.operation, self.selected_id)
        if has_changed:
            self.edits_mask.set_value(False)
            self.shows_input.set_value(False)
        self.operation, self.selected_id = operation, node_id
        if (node := self.edited_node) is not None:
            self._parameters.load_parameters(operation, node.parameters)
        if has_changed:
            self.selection_changed.emit()

    def _follow_history(self) -> None:
        if self.selected_node is None:
            self.select_operation(self.operation)
        else:
            self._set_selection(self.operation, self.selected_id)

    def _clear_image_parameters(self) -> None:
        self._parameters.reset_image_fields()
        for operation in filter(is_geometric, list_operations()):
            self._parameters.clear_parameters(operation)

    def _load_last_parameters(self) -> None:
        for operation, node in {node.operation: node for node in self._image.nodes}.items():
            if operation in list_operations():
                self._parameters.load_parameters(operation, node.parameters)
