import subprocess
import sys


def test_package_does_not_import_qt_or_torch():
    program = "import sys; from srf_studio import *; print({'PySide6', 'torch'} & set(sys.modules))"
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"
