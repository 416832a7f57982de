"""Set napari-pamreg up in .venv beside this file, then run it. Needs only Python 3.11 or later.

python run.py demo     napari with both samples corrected or, with no display, pictures on disk
python run.py napari   napari with the plugin
python run.py test     the tests; further arguments go to pytest
python run.py lint     ruff, mypy, the import rules and the napari manifest
python run.py docs     build the manual in build/docs
"""

import hashlib
import os
import platform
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
NEWEST_PYTHON = "3.14"  # that the tests have passed on
TORCH = "2.13.0"  # that the figures were measured with
OLDEST_MACOS = 14  # that torch is built for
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
    check_mac()
    print(f"Setting up {VENV}. The first time takes a few minutes.", flush=True)
    if not (PYTHON.exists() and succeeds(PYTHON, "-m", "pip", "--version")):
        if not succeeds(sys.executable, "-c", "import ensurepip"):
            install_system(["python3-venv"])
        venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    if not succeeds(PYTHON, "-m", "pip", "show", "torch"):
        install_torch()
    if subprocess.call([str(PYTHON), "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extras}]"]):
        sys.exit(
            "The packages could not be installed. If pip could not find or build one, it may not exist for this "
            f"Python yet: delete {VENV}, and run this again with Python {NEWEST_PYTHON}."
        )
    stamp.touch()


def check_mac() -> None:
    """Stop before any download on a Mac that torch is not built for."""
    if sys.platform != "darwin":
        return
    if platform.machine() == "x86_64":
        sys.exit(
            "napari-pamreg cannot run on an Intel Mac, because there is no current torch for one. "
            "If this Mac has an Apple chip, this Python is an Intel build: install one for Apple silicon."
        )
    if int(platform.mac_ver()[0].split(".")[0]) < OLDEST_MACOS:
        sys.exit(f"napari-pamreg needs macOS {OLDEST_MACOS} or later, because torch does.")


def install_torch() -> None:
    """pip's own torch is a CUDA build of several GB on Linux and a CPU build on Windows, whatever the hardware."""
    gpu = bool(shutil.which("nvidia-smi")) and succeeds("nvidia-smi")
    build = {("linux", False): "cpu", ("win32", True): "cu130"}.get((sys.platform, gpu))
    if not build:
        return
    index = ["--index-url", f"{TORCH_BUILDS}/{build}"]
    choices = (
        [f"torch=={TORCH}+{build}"],  # a lab's own mirror may have it
        [f"torch=={TORCH}+{build}", *index],
        [f"torch>={TORCH}", *index],  # for a Python that came out after that release
    )
    if not any(succeeds(PYTHON, "-m", "pip", "install", "--no-deps", *choice) for choice in choices):
        drawback = "will not use the GPU" if gpu else "takes several GB"
        print(f"No {build} build of torch could be fetched. Taking pip's own, which {drawback}.", flush=True)


def install_system(packages: list[str]) -> None:
    """Install missing Debian packages, or say how to. Other systems are left to their users."""
    if not shutil.which("apt-get"):
        return
    missing = [package for package in packages if not succeeds("dpkg", "--status", package)]
    if not missing:
        return
    print(f"These system packages are missing: {' '.join(missing)}", flush=True)
    prefix = as_root()
    if prefix is None:
        print(f"Going on without them. To install them: sudo apt-get install {' '.join(missing)}", flush=True)
        return
    call(*prefix, "apt-get", "-qq", "update")
    call(*prefix, "apt-get", "-qq", "install", "--yes", *missing)


def as_root() -> list[str] | None:
    """Return the words that run a command as root, or None if the user has not allowed that."""
    if os.geteuid() == 0:
        return []
    if not shutil.which("sudo"):
        return None
    if sys.stdin.isatty():
        print("Install them with sudo? [y/N] ", end="", flush=True)
        return ["sudo"] if sys.stdin.readline().strip().lower() in ("y", "yes") else None
    return ["sudo", "--non-interactive"] if os.getenv("CI") else None  # a CI machine is thrown away afterwards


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
        install("qt,formats")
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
        options = ["--fail-on-warning", "--quiet", "--fresh-env"]
        call(PYTHON, "-m", "sphinx", *options, ROOT / "docs", ROOT / "build" / "docs")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
