from tests.gui.inspect.conftest import _use_inspect_layout, wait_until_idle  # noqa: F401
