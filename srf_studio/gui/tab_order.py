"""Tab order based on widget geometry. Qt's default is the order of construction."""

from collections.abc import Iterator
from functools import cmp_to_key

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget


def move_focus(window: QWidget, *, forward: bool) -> None:
    """Focus the next or previous widget in reading order, traversing containers depth-first."""
    tab_stops, focused = (
        list(_iter_tab_stops(window))[:: 1 if forward else -1],
        window.focusWidget(),
    )
    next_index = tab_stops.index(focused) + 1 if focused in tab_stops else 0
    reason = Qt.FocusReason.TabFocusReason if forward else Qt.FocusReason.BacktabFocusReason
    if tab_stops:
        tab_stops[next_index % len(tab_stops)].setFocus(reason)


def _iter_tab_stops(widget: QWidget) -> Iterator[QWidget]:
    if widget.focusPolicy() & Qt.FocusPolicy.TabFocus and widget.focusProxy() is None:
        yield widget
    children = [c for c in widget.children() if isinstance(c, QWidget) and c.isVisible()]
    for child in sorted(children, key=cmp_to_key(_compare_reading_order)):
        if child.isEnabled() and not child.isWindow():
            yield from _iter_tab_stops(child)


def _compare_reading_order(first: QWidget, second: QWidget) -> int:
    a, b = first.geometry(), second.geometry()
    side_by_side = a.top() <= b.bottom() and b.top() <= a.bottom()
    return a.left() - b.left() if side_by_side else a.top() - b.top()
