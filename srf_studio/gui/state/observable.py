"""A single value with a change signal."""

from typing import Generic, TypeVar

from PySide6.QtCore import QObject, Signal

ValueT = TypeVar("ValueT")


class Observable(QObject, Generic[ValueT]):
    changed = Signal()

    def __init__(self, parent: QObject, value: ValueT) -> None:
        super().__init__(parent)
        self._value = value

    @property
    def value(self) -> ValueT:
        return self._value

    def set_value(self, value: ValueT) -> None:
        if value != self._value:
            self._value = value
            self.changed.emit()
