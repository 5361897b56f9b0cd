"""Install the last commit as a wheel and from a git URL, and run `try_installed.py` on each.

uv run python packaging/try_packages.py [wheel] [git]

The packages are installed for this Python, or for the one that UV_PYTHON names.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
SCRIPTS_DIRECTORY_NAME = "Scripts" if os.name == "nt" else "bin"


def run_command(*argv: str | Path) -> None:
    subprocess.run(argv, check=True)


def build_wheel(clone: Path) -> str:
    """Build the wheel from the source distribution, and return its path."""
    run_command("uv", "build", "--quiet", clone)
    return str(next(clone.glob("dist/*.whl")))


def format_git_url(clone: Path) -> str:
    return f"git+{clone.as_uri()}"


REQUIREMENT_FACTORIES = {"wheel": build_wheel, "git": format_git_url}


def check_requirement(requirement: str, environment: Path) -> None:
    """Install `requirement` in a new `environment`, with the newest dependencies, as users do."""
    print(f"Installing {requirement}", flush=True)
    python = os.environ.get("UV_PYTHON", sys.executable)
    run_command("uv", "venv", "--quiet", "--no-project", "--python", python, environment)
    run_command("uv", "pip", "install", "--quiet", "--no-config", "-p", environment, requirement)
    program = environment / SCRIPTS_DIRECTORY_NAME / "srf-studio"
    run_command(sys.executable, PACKAGING_DIRECTORY / "try_installed.py", program)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        clone = Path(temporary_directory, "clone")
        run_command("git", "clone", "--quiet", PACKAGING_DIRECTORY.parent, clone)
        for name in sys.argv[1:] or REQUIREMENT_FACTORIES:
            check_requirement(REQUIREMENT_FACTORIES[name](clone), clone.with_name(name))
