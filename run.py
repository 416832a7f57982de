"""Set napari-pamreg up in .venv beside this file, then run it. Needs only Python 3.11 or later.

python run.py demo     napari with both samples corrected or, with no display, pictures on disk
python run.py napari   napari with the plugin
python run.py test     the tests; further arguments go to pytest
python run.py lint     ruff, mypy, the import rules and the napari manifest
python run.py docs     build the manual in build/docs
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if sys.platform == "win32" else "bin")
PYTHON = BIN / ("python.exe" if sys.platform == "win32" else "python")
TORCH = "2.13.0"
TORCH_BUILDS = "https://download.pytorch.org/whl"
QT_PACKAGES = """
    libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglx-mesa0 libxcb-cursor0 libxcb-icccm4 libxcb-image0
    libxcb-keysyms1 libxcb-render-util0 libxcb-shape0 libxcb-xinerama0 libxkbcommon-x11-0
"""


def call(*command: object) -> None:
    if status := subprocess.call([str(part) for part in command]):
        sys.exit(status)


def succeeds(*command: object) -> bool:
    return not subprocess.run([str(part) for part in command], capture_output=True, check=False).returncode


def install(extras: str) -> None:
    """Install the package with its extras, unless that was done since pyproject.toml last changed."""
    stamp = VENV / f"installed-{extras}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Setting up {VENV}. The first time takes a few minutes.", flush=True)
    if not (PYTHON.exists() and succeeds(PYTHON, "-m", "pip", "--version")):
        if not succeeds(sys.executable, "-c", "import ensurepip"):
            install_system(["python3-venv"])
        venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    if not succeeds(PYTHON, "-m", "pip", "show", "torch"):
        install_torch()
    call(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extras}]")
    stamp.touch()


def install_torch() -> None:
    """pip's own torch is a CUDA build of several GB on Linux and a CPU build on Windows, whatever the hardware."""
    gpu = bool(shutil.which("nvidia-smi")) and succeeds("nvidia-smi")
    build = {("linux", False): "cpu", ("win32", True): "cu130"}.get((sys.platform, gpu))
    command = [PYTHON, "-m", "pip", "install", "--no-deps", f"torch=={TORCH}+{build}"]
    if build and not succeeds(*command):  # a lab's own mirror may have it
        call(*command, "--index-url", f"{TORCH_BUILDS}/{build}")


def install_system(packages: list[str]) -> None:
    """Install missing Debian packages. Other systems are left to their users."""
    if not shutil.which("apt-get"):
        return
    if missing := [package for package in packages if not succeeds("dpkg", "--status", package)]:
        print(f"Installing system packages: {' '.join(missing)}", flush=True)
        apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
        call(*apt, "update")
        call(*apt, "install", "--yes", *missing)


@contextmanager
def virtual_display() -> Iterator[None]:
    """On Linux, keep the tests' windows on an Xvfb screen. Qt's offscreen platform has no OpenGL."""
    if sys.platform != "linux":
        yield
        return
    install_system([*QT_PACKAGES.split(), "xvfb"])
    if not shutil.which("Xvfb"):
        sys.exit("The tests need Xvfb. Install it with your system's package manager.")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x1000x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            os.environ.update(DISPLAY=f":{server.stdout.readline().strip()}", QT_QPA_PLATFORM="xcb")
            yield
        finally:
            server.terminate()


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-pamreg needs Python 3.11 or later.")
    if task in ("demo", "napari"):
        install("qt")
        if sys.platform == "linux" and (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
            install_system(QT_PACKAGES.split())
        call(PYTHON, "-m", *(["napari_pamreg", "demo"] if task == "demo" else ["napari"]), *arguments)
    elif task == "test":
        install("dev")
        os.chdir(ROOT)
        with virtual_display():
            call(PYTHON, "-m", "pytest", *arguments)
    elif task == "lint":
        install("dev")
        os.chdir(ROOT)
        for tool, *options in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]):
            call(BIN / tool, *options)
        call(BIN / "npe2", "validate", "--imports", "napari-pamreg")
    elif task == "docs":
        install("dev")
        call(
            PYTHON,
            "-m",
            "sphinx",
            "--fail-on-warning",
            "--quiet",
            "--fresh-env",
            ROOT / "docs",
            ROOT / "build" / "docs",
        )
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
