"""The current parameters of every operation, as shown in its form."""

from collections.abc import Mapping
from typing import Any, cast

from PySide6.QtCore import QObject, Signal

from srf_studio.core.parameters import Parameters
from srf_studio.operations import get_operation
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.settings import DenoiseSettings


class ParameterState(QObject):
    changed = Signal(str)
    """Emitted with the name of the operation whose parameters changed, for any reason."""
    edited = Signal(str, object)
    """Emitted after `changed` for a change by the user, with the `drag_id` of `change_values`."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._parameters: dict[str, Parameters] = {}
        self._incomplete_values: dict[str, dict[str, Any]] = {}

    @property
    def denoise(self) -> DenoiseSettings:
        return cast(DenoiseSettings, self.get_parameters("denoise"))

    @property
    def inpaint(self) -> InpaintSettings:
        return cast(InpaintSettings, self.get_parameters("inpaint"))

    def get_field_settings(self, operation: str) -> DenoiseSettings | InpaintSettings:
        return self.inpaint if operation == "inpaint" else self.denoise

    def set_field_settings(self, settings: DenoiseSettings | InpaintSettings) -> None:
        self.set_parameters(
            "inpaint" if isinstance(settings, InpaintSettings) else "denoise", settings
        )

    def get_parameters(self, operation: str) -> Parameters:
        """Return the parameters; raise InvalidInputError while a required one has no value."""
        if operation not in self._parameters:
            values = self._incomplete_values.get(operation, {})
            self._parameters[operation] = get_operation(operation).parameter_type(**values)
        return self._parameters[operation]

    def get_values(self, operation: str) -> dict[str, Any]:
        """Return the value of each field. It is None for a required field without a value."""
        if self.is_complete(operation):
            return dict(self.get_parameters(operation))
        fields = get_operation(operation).parameter_type.describe_fields()
        defaults = {field.name: field.default for field in fields}
        return defaults | self._incomplete_values.get(operation, {})

    def is_complete(self, operation: str) -> bool:
        values = self._incomplete_values.get(operation, {})
        return operation in self._parameters or _has_required_values(operation, values)

    def change_values(self, operation: str, drag_id: object = None, /, **changes: Any) -> None:
        """Change some fields; raise InvalidInputError, and change nothing, for an invalid value.

        Consecutive changes with the same `drag_id`, other than None, form one undo entry.
        """
        if self.is_complete(operation):
            parameters = self.get_parameters(operation).with_changes(**changes)
            self.set_parameters(operation, parameters, drag_id)
            return
        values = self._incomplete_values.get(operation, {}) | changes
        if _has_required_values(operation, values):
            self.set_parameters(operation, get_operation(operation).parameter_type(**values))
        else:
            self._incomplete_values[operation] = values
            self.changed.emit(operation)

    def set_parameters(
        self, operation: str, parameters: Parameters, drag_id: object = None
    ) -> None:
        """Set the parameters as an edit by the user, which changes the step or the preview."""
        if self.load_parameters(operation, parameters):
            self.edited.emit(operation, drag_id)

    def load_parameters(self, operation: str, parameters: Parameters) -> bool:
        """Set the parameters without editing any step, and return whether they changed."""
        if self.is_complete(operation) and parameters == self.get_parameters(operation):
            return False
        self._parameters[operation] = parameters
        self.changed.emit(operation)
        return True

    def reset_image_fields(self) -> None:
        """Drop the values that describe the closed image, without editing any step."""
        for operation, parameters in list(self._parameters.items()):
            self.load_parameters(operation, parameters.reset_fields("image", "step"))

    def clear_parameters(self, operation: str) -> None:
        """Restore the defaults without editing any step."""
        self._parameters.pop(operation, None)
        self._incomplete_values.pop(operation, None)
        self.changed.emit(operation)


def _has_required_values(operation: str, values: Mapping[str, Any]) -> bool:
    fields = get_operation(operation).parameter_type.model_fields
    return all(name in values for name, field in fields.items() if field.is_required())
