import subprocess
import sys
from pathlib import Path

import pytest

from srf_studio import __version__, gui
from srf_studio.cli import COMMANDS, main
from srf_studio.cli.reporting import print_message
from srf_studio.core.errors import get_log_path


def test_help_imports_only_the_selected_operation():
    script = (
        "import sys; from srf_studio.cli import main, COMMANDS\n"
        "assert not any(main([*command, '--help']) for command in [[], *zip(COMMANDS)])\n"
        "assert 'numpy' not in sys.modules\n"
        "assert main(['crop', '--help']) == 0\n"
        "assert not {'srf_studio.operations.denoise', 'numba', 'onnxruntime'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert result.returncode == 0, result.stderr
    assert all(f"usage: srf-studio {name}".encode() in result.stdout for name in COMMANDS)


def test_unexpected_exception_is_logged_with_its_traceback(monkeypatch, capsys):
    monkeypatch.setattr(gui, "run_application", lambda: int("x"))
    assert main([]) == 1
    assert str(get_log_path()) in capsys.readouterr().err
    assert "in _run_window" in get_log_path().read_text()


def test_version_flag_prints_version_and_provider(capsys, monkeypatch):
    monkeypatch.setenv("SRF_STUDIO_PROVIDER", "cpu")
    assert main(["--version"]) == 0
    expected = f"SRF Studio {__version__}\nExecution provider: CPUExecutionProvider\n"
    assert capsys.readouterr().out == expected


def test_no_subcommand_starts_gui(monkeypatch):
    opened_paths = []
    monkeypatch.setattr(gui, "run_application", lambda *paths: opened_paths.append(paths) or 0)
    assert main([]) == main(["a.png", "b.png"]) == 0
    assert opened_paths == [(), (Path("a.png"), Path("b.png"))]


@pytest.mark.parametrize("argv", [["denois", "a.png"], ["--what"], ["denoise"]])
def test_invalid_arguments_exit_with_usage_error(argv, capsys):
    assert main(argv) == 2
    assert "error:" in capsys.readouterr().err


def test_print_message_preserves_unicode(capsys):
    name = "Shot 9.41\u202fAM 写真\u3000می\u200cرود.png"
    print_message(name)
    assert capsys.readouterr().err == name + "\n"


def test_print_message_escapes_control_characters(capsys):
    print_message("a\x1b[2J\nb ü.png")
    assert capsys.readouterr().err == "a\\x1b[2J\\nb ü.png\n"
