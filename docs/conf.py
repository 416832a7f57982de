"""Sphinx settings. Both references are generated from the code."""

import inspect
from collections.abc import Iterator
from typing import Any, get_args

import typer
from sphinx.application import Sphinx

import napari_pamreg
from napari_pamreg.cli.app import app

project = "napari-pamreg"
copyright = "2027, the napari-pamreg developers"
release = napari_pamreg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True


def python_reference() -> Iterator[str]:
    for name in sorted(napari_pamreg.__all__, key=lambda name: (name[0].isupper(), name)):
        is_class = inspect.isclass(getattr(napari_pamreg, name))
        directive = (
            f".. autoclass:: napari_pamreg.{name}()\n   :members:\n   :inherited-members: BaseModel, ValueError"
            if is_class
            else f".. autofunction:: napari_pamreg.{name}"
        )
        yield f"```{{eval-rst}}\n{directive}\n```"


def command_reference(command: Any, name: str) -> Iterator[str]:
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_reference(subcommand, f"{name} {word}")
    if hasattr(command, "commands"):
        return
    rows = [f"## {name}\n\n{command.help}\n\n| argument | meaning |\n| --- | --- |"]
    for parameter in command.params:
        flags = parameter.opts if parameter.opts[0].startswith("-") else [parameter.metavar]
        choices = get_args(parameter.type_descriptor.annotation)
        listed = f" One of {', '.join(choices)}." if choices and not parameter.metavar else ""
        rows.append(f"| {', '.join(f'`{flag}`' for flag in flags)} | {parameter.help}{listed} |")
    yield "\n".join(rows)


def generate(_: Sphinx, page: str, source: list[str]) -> None:
    if page == "python-reference":
        source[0] += "\n" + "\n\n".join(python_reference())
    elif page == "command-reference":
        source[0] += "\n" + "\n\n".join(command_reference(typer.main.get_command(app), "pamreg"))


def setup(sphinx: Sphinx) -> None:
    sphinx.connect("source-read", generate)
