"""Flags and their help, generated from the settings models."""

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from napari_pamreg.core.errors import with_option_names
from napari_pamreg.core.settings import ApplySettings, Settings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import WRITTEN, Compression

Command = Callable[..., None]
READING = "Reading"
MOST_CHOICES = 3  # more would squeeze the column of help

Input = Annotated[Path, typer.Argument(metavar="INPUT", help="An image file, or a folder of images.")]
Output = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        help=f"A {', '.join(filter(None, WRITTEN))} or, with no ending, a folder. The fit goes beside it.",
    ),
]
TableOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="The .csv file to write. By default it is printed.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist. Inputs never are.")]
CanvasFlag = Annotated[
    Literal["union", "reference"], typer.Option(help=ApplySettings.model_fields["canvas"].description)
]
CompressionFlag = Annotated[
    Compression,
    typer.Option(
        metavar="<choice>",
        help="For TIFF: none, lossless, or jpeg for 8-bit images. auto is lossless for large planes.",
    ),
]
SavedLayout = Annotated[
    Path | None, typer.Option("--layout", help="A layout saved by pamreg layout.", rich_help_panel=READING)
]


def with_flags(**models: type[Settings]) -> Callable[[Command], Command]:
    """Give a command a flag for each field of the models, in help panels of these names, and of `Layout`.

    The command gets the layout as `layout`, and the other flags that were typed as `**options`.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(*, layout: Path | None, **values: Any) -> None:
            typed = {name: value for name, value in values.items() if value is not None or name in own}
            reading = {name: typed.pop(name) for name in Layout.model_fields if name in typed}
            saved = Layout.load(layout) if layout else Layout()
            command(layout=saved.but(**reading), **typed)

        parameters = inspect.signature(command).parameters
        own = {name: p for name, p in parameters.items() if name != "layout" and p.kind is not p.VAR_KEYWORD}
        flags = [*_flags(models), _parameter("layout", SavedLayout), *_flags({READING: Layout})]
        wrapper.__signature__ = inspect.Signature([*own.values(), *flags])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own.values(), *flags]}
        return wrapper

    return decorate


def with_flag_names(message: str) -> str:
    return with_option_names(message, _flag)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flags(models: dict[str, type[Settings]]) -> Iterator[inspect.Parameter]:
    """Yield a flag for each field. Its default is left to the model, where it may depend on other options."""
    fields: dict[str, dict[str, FieldInfo]] = {}
    for panel, model in models.items():
        for name, field in model.model_fields.items():
            if model is Layout or name not in Layout.model_fields:
                fields.setdefault(name, {})[panel] = field
    for name, uses in fields.items():
        texts = {panel: _help(field) for panel, field in uses.items()}
        differ = len(set(texts.values())) > 1
        text = " ".join(f"{panel}: {text}" for panel, text in texts.items()) if differ else texts[min(texts)]
        kind = _plain(uses[min(uses)].annotation)
        metavar = "<choice>" if len(get_args(kind)) > MOST_CHOICES else None
        text += f" One of {', '.join(get_args(kind))}." if metavar else ""
        can_deny = uses[min(uses)].annotation == bool | None
        flag = f"{_flag(name)}/{_flag(f'no_{name}')}" if can_deny else _flag(name)
        option = typer.Option(flag, help=text, metavar=metavar, rich_help_panel=" and ".join(uses))
        yield _parameter(name, Annotated[kind | None, option])


def _help(field: FieldInfo) -> str:
    shown = field.default is not None and field.default is not False
    return f"{field.description} Default: {field.default}." if shown else str(field.description)


def _plain(annotation: Any) -> Any:
    """Strip None and constraints from a type. The model checks the constraints, and words the error."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _plain(next(part for part in get_args(annotation) if part is not NoneType))
    return annotation
