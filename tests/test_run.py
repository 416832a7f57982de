"""run.py on pretend computers. No command is really run."""

import importlib.util
import io
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def run(tmp_path):
    """run.py for an ordinary user of Debian, with no terminal. `commands` lists what it ran, and `fails` picks some."""
    spec = importlib.util.spec_from_file_location("run", Path(__file__).resolve().parents[1] / "run.py")
    run = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(run)

    def call(command, **options):
        run.commands.append(" ".join(command))
        return int(run.fails(run.commands[-1]))

    run.commands, run.programs, run.environment = [], {"apt-get", "sudo"}, {}
    run.fails = lambda command: "dpkg --status xvfb" in command or "show torch" in command
    run.VENV = tmp_path
    run.subprocess = SimpleNamespace(call=call, run=lambda command, **_: SimpleNamespace(returncode=call(command)))
    run.shutil = SimpleNamespace(which=lambda program: program in run.programs)
    run.os = SimpleNamespace(geteuid=lambda: 1000, getenv=run.environment.get)
    run.sys = SimpleNamespace(platform="linux", executable="python", exit=run.sys.exit, stdin=io.StringIO("y\n"))
    run.venv = SimpleNamespace(create=lambda *_, **__: None)
    return run


def apt_commands(run):
    run.install_system(["libgl1", "xvfb"])
    return [command for command in run.commands if "apt-get" in command]


@pytest.mark.parametrize(
    ("typed", "allowed"), [("y\n", True), (" Yes\n", True), ("n\n", False), ("\n", False), ("", False)]
)
def test_at_a_terminal_sudo_is_used_only_after_a_yes(run, capsys, typed, allowed):
    run.sys.stdin = SimpleNamespace(isatty=lambda: True, readline=lambda: typed)
    assert apt_commands(run) == ["sudo apt-get -qq update", "sudo apt-get -qq install --yes xvfb"] * allowed
    printed = capsys.readouterr().out
    assert "with sudo?" in printed
    assert ("sudo apt-get install xvfb" in printed) != allowed


def test_without_a_terminal_it_names_the_command_and_reads_no_answer(run, capsys):
    assert apt_commands(run) == []
    assert "sudo apt-get install xvfb" in capsys.readouterr().out
    assert run.sys.stdin.tell() == 0


def test_on_a_ci_machine_sudo_never_waits_for_a_password(run):
    run.environment["CI"] = "true"
    assert apt_commands(run)[-1] == "sudo --non-interactive apt-get -qq install --yes xvfb"


def test_root_needs_no_sudo(run):
    run.os.geteuid = lambda: 0
    assert apt_commands(run)[-1] == "apt-get -qq install --yes xvfb"


def test_nothing_is_asked_when_nothing_is_missing(run, capsys):
    run.install_system(["libgl1"])
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("system", "build"), [("linux", "cpu"), ("win32", "cu130")])
@pytest.mark.parametrize("missing", ["nothing", "torch==", "torch"])
def test_the_install_goes_on_with_whichever_torch_exists(run, capsys, system, build, missing):
    run.sys.platform, run.programs = system, {"nvidia-smi"} if system == "win32" else set()
    run.fails = lambda command: "show torch" in command or f"--no-deps {missing}" in command
    run.install("qt")
    *_, last_try, package = run.commands
    newest = f"torch>={run.TORCH} --index-url {run.TORCH_BUILDS}/{build}"
    assert last_try.endswith(f"torch=={run.TORCH}+{build}" if missing == "nothing" else newest)
    assert ("Taking pip's own" in capsys.readouterr().out) == (missing == "torch")
    assert package.endswith("[qt]")


def test_a_failed_install_names_a_python_that_works_and_is_tried_again(run):
    run.fails = lambda command: "--editable" in command
    for _ in range(2):
        with pytest.raises(SystemExit, match=f"Python {run.NEWEST_PYTHON}"):
            run.install("qt")


@pytest.mark.parametrize(
    ("chip", "version", "message"), [("x86_64", "15.1", "Intel Mac"), ("arm64", "13.6", "macOS 14")]
)
def test_a_mac_without_torch_is_told_so_before_any_download(run, chip, version, message):
    run.sys.platform = "darwin"
    run.platform = SimpleNamespace(machine=lambda: chip, mac_ver=lambda: (version,))
    with pytest.raises(SystemExit, match=message):
        run.install("qt")
    assert run.commands == []


def test_a_current_mac_takes_pips_own_torch(run):
    run.sys.platform = "darwin"
    run.platform = SimpleNamespace(machine=lambda: "arm64", mac_ver=lambda: ("14.0",))
    run.install("qt")
    assert [command for command in run.commands if "pip install" in command] == [run.commands[-1]]
