"""Tests of keyboard-only operation."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMenu

Key, CTRL = Qt.Key, Qt.KeyboardModifier.ControlModifier


def collect_focus_cycle(window_driver, key):
    """Press `key` until focus returns to the canvas; return the focused widgets' names."""
    window_driver.canvas.setFocus()
    names = []
    for _ in range(80):
        QTest.keyClick(window_driver.window.focusWidget(), key)
        if (focused := window_driver.window.focusWidget()) is window_driver.canvas:
            return names
        is_chooser = focused.property("chooser")
        names.append("Operations" if is_chooser else focused.accessibleName() or focused.text())
    raise AssertionError(f"The focus is trapped: {names}")


def test_tab_order_matches_reading_order(window_driver):
    window_driver.trigger_action("inspect_layout")
    names = collect_focus_cycle(window_driver, Key.Key_Tab)
    expected = [
        "Plots",
        "Panels",
        "Operations",
        "Method",
        "Strength",
        "Advanced",
        "Preview",
        "Denoise",
        "History",
        "Views",
    ]
    assert [name for name in dict.fromkeys(names) if name in expected] == expected
    assert collect_focus_cycle(window_driver, Key.Key_Backtab) == names[::-1]


def test_region_table_does_not_trap_focus(window_driver):
    window_driver.press_key(Key.Key_F3)
    window_driver.trigger_action("add_whole_region")
    assert collect_focus_cycle(window_driver, Key.Key_Tab).count("Measured regions") == 1
    window_driver.press_key(Key.Key_F6)
    assert window_driver.window.areas.panel_tabs.hasFocus()


def test_menu_mnemonics_are_unique(window_driver):
    for menu in window_driver.window.findChildren(QMenu):
        mnemonics = [QKeySequence.mnemonic(action.text()).toString() for action in menu.actions()]
        mnemonics = list(filter(None, mnemonics))
        assert len(mnemonics) == len(set(mnemonics)), menu.title()


def test_keyboard_stroke_ends_on_tool_change(window_driver):
    window_driver.press_key(Key.Key_B)
    window_driver.press_key(Key.Key_Return)
    window_driver.press_key(Key.Key_Right, CTRL)
    window_driver.press_key(Key.Key_H)
    assert window_driver.mask[24, 32]
    assert np.ptp(window_driver.mask.nonzero()[1]) > np.ptp(window_driver.mask.nonzero()[0])


def test_arrow_keys_move_loupe(create_window_driver, large_noisy_image):
    window_driver = create_window_driver(large_noisy_image)
    window_driver.press_key(Key.Key_Z)
    initial_region = window_driver.workspace.view.preview_region.value
    window_driver.press_key(Key.Key_Right)
    assert window_driver.workspace.view.preview_region.value == initial_region.translate_by(0, 128)
