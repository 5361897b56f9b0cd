import pytest

from srf_studio.gui.inspect.refresher import Refresher
from srf_studio.gui.settings_store import write_setting


@pytest.fixture(autouse=True)
def _use_inspect_layout(_isolate_preferences):
    write_setting("layout", "Inspect")


@pytest.fixture
def wait_until_idle(qtbot, qapp):
    """Return a function that waits for all jobs, including pending refreshes."""

    def wait_for_window(window):
        def is_idle():
            qapp.processEvents()
            return window.jobs.idle and all(
                refresher.idle for refresher in window.findChildren(Refresher)
            )

        qtbot.waitUntil(is_idle, timeout=120_000)

    return wait_for_window
