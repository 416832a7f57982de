"""The base of the settings models, which declare each option once for Python, the command line and the widgets."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from napari_pamreg.core.errors import PamregError

Function = TypeVar("Function", bound=Callable[..., Any])

DEVICE_NAME = r"^(auto|cpu|mps|cuda(:\d+)?)$"
Device = Annotated[
    str,
    Field(
        pattern=DEVICE_NAME,
        description="Where to compute: cpu, cuda, cuda:N or mps. auto takes the first GPU that works, or else the CPU.",
    ),
]
Canvas = Annotated[
    Literal["union", "reference"],
    Field(description="For sections: union crops nothing, and reference is the reference section's rectangle."),
]


class Settings(BaseModel):
    """Frozen, checked options. Modules that define them import neither torch nor NumPy, so help is quick."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        """Return a copy with some options changed, and checked."""
        return self.of(**dict(self) | changes) if changes else self

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Check the options, and name the first bad one in a `PamregError`."""
        try:
            return cls(**options)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                reason = f"no such option. The options are {', '.join(cls.model_fields)}"
            culprit = f"{first['loc'][0]}={first['input']!r}: " if first["loc"] else ""
            raise PamregError(f"{culprit}{reason.rstrip('.')}.") from None


class ApplySettings(Settings):
    """How a fit is applied."""

    labels: bool | None = Field(
        None,
        description="Whether the image is a mask or holds labels, so that no new values may be made. "
        "By default its pixels tell.",
    )
    canvas: Canvas = "union"
    same_scan: Literal["auto", "yes", "no"] = Field(
        "auto",
        description="For lines: yes gives each frame its own lag and motion, and no gives every frame the scanner's "
        "typical lag. auto takes whichever suits the image better.",
    )
    device: Device = Field(
        "auto",
        description="For lines: where to compute: cpu, cuda, cuda:N or mps. auto takes the device that the fit was "
        "asked to use, if this computer has it.",
    )


def options_from(model: type[Settings]) -> Callable[[Function], Function]:
    """Show the model's fields in place of `**options`, in a function's signature and its help."""

    def describe(function: Function) -> Function:
        signature = inspect.signature(function)
        named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        text = f"{inspect.getdoc(function)}\n\nOther Parameters\n----------------"
        for name, field in model.model_fields.items():
            named.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default))
            text += f"\n{name}\n{textwrap.indent(textwrap.fill(field.description or '', 100), '    ')}"
        function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        function.__doc__ = text
        return function

    return describe
