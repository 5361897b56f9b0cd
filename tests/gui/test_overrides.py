import importlib
import inspect
import pkgutil

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

import srf_studio.gui
from srf_studio.gui.overrides import called_by_qt


def test_override_exception_is_reported_and_widget_stays_visible(qtbot):
    class RaisingWidget(QWidget):
        @called_by_qt
        def showEvent(self, event):
            return [][0]

        @called_by_qt
        def sizeHint(self) -> QSize:
            return 1 / 0

    qtbot.addWidget(widget := RaisingWidget())
    with qtbot.captureExceptions() as errors:
        widget.show()
    assert {class_type for class_type, *_ in errors} == {IndexError, ZeroDivisionError}
    assert widget.isVisible()


def test_all_qt_overrides_use_called_by_qt():
    unguarded = set()
    for module_info in pkgutil.walk_packages(srf_studio.gui.__path__, "srf_studio.gui."):
        for _, class_type in inspect.getmembers(
            importlib.import_module(module_info.name), inspect.isclass
        ):
            bases = [base for base in class_type.__mro__ if base.__module__.startswith("PySide6")]
            unguarded |= {
                method.__qualname__
                for name, method in inspect.getmembers(class_type, inspect.isfunction)
                if str(method.__module__).startswith("srf_studio")
                and not (name.startswith("_") or hasattr(method, "__wrapped__"))
                and any(name in vars(base) for base in bases)
            }
    assert unguarded == {"_Worker.run"}  # It catches all exceptions itself.
