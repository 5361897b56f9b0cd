"""The window."""

from srf_studio.gui.application import create_window, run_application

__all__ = ["create_window", "run_application"]
