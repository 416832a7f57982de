"""GPUs that the CPU plays, so that code which would fail on a real one fails here.

Tensors stay on the CPU, and their storage is labelled with a card. Each call of torch is held to that card's rules.
Jobs are run on cuda:5 to cuda:7, so that they share nothing that is kept by device with the tests of a real card.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from importlib.resources import files

import numpy as np
import pytest
import torch
import yaml
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from napari_pamreg.core import device as devices

CPU = torch.device("cpu")
MOVES = {"to", "cpu", "cuda", "type_as"}
TAKE_ARRAYS = {"tensor", "as_tensor", "asarray", "new_tensor", "__getitem__", "__setitem__"}
TRANSFERS = {"tensor", "as_tensor", "new_tensor", "tolist"}  # besides the MOVES
MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type", "__set__"}
BARELY_SUPPORTED = {torch.uint16, torch.uint32, torch.uint64}  # GPUs can move and convert them, and little more
ONLY_LAY_OUT = {"__get__", "view", "reshape", "contiguous", "movedim", "permute", "transpose", "float", "dim", "size"}
ONLY_LAY_OUT |= {"is_contiguous", "copy_", "clone", "flatten", "unflatten", "__len__"}
FULL = {"mps": "MPS backend out of memory (MPS allocated: 9 GB)", "cuda": "cuFFT error: CUFFT_INTERNAL_ERROR"}


def leaves(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from leaves(value)
        else:
            yield value


def tensors(*values):
    return [value for value in leaves(values) if isinstance(value, torch.Tensor)]


def home(tensor):
    return getattr(tensor.untyped_storage(), "card", tensor.device)


@cache
def missing_on_mps():
    """The operators that have no kernel for MPS, by the table from which the installed torch was built."""
    table = yaml.load((files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text(), yaml.CSafeLoader)
    entries = {entry["func"].partition("(")[0]: entry for entry in table}

    def is_missing(entry):
        delegate = entries.get(entry.get("structured_delegate"), {})
        kernels = [*entry.get("dispatch", ()), *delegate.get("dispatch", ())]
        keys = {key for kernel in kernels for key in kernel.split(", ")}
        return "CPU" in keys and not any(key == "MPS" or key.startswith("Composite") for key in keys)

    return {name for name, entry in entries.items() if is_missing(entry)} - {"mkldnn_convolution"}


class MpsOperators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert operator.name().removeprefix("aten::") not in missing_on_mps(), f"MPS lacks {operator}"
        with self:
            result = operator.decompose(*arguments, **options or {})
        return operator(*arguments, **options or {}) if result is NotImplemented else result


class Played:
    """What the played cards have seen, and what is wrong with them."""

    def __init__(self, names):
        self.names, self.used, self.too_old = names, set(), set()
        self.room, self.largest, self.refusals = np.inf, 0, 0  # bytes of one tensor, and how often they were lacking
        self.threads, self.tried, self.transfers = set(), set(), 0

    def call(self, function, arguments, options):
        name, operands = function.__name__, tensors(arguments, [*options.values()])
        if function is torch.device or name == "_parse_to":
            return function(*arguments, **options)
        if name == "__get__" and (attribute := function.__self__.__name__) in ("device", "is_cpu", "is_cuda", "is_mps"):
            card = home(arguments[0])
            return card if attribute == "device" else attribute == f"is_{card.type}"
        if name in MOVES:
            return self._moved(name, *arguments, **options)
        if name == "pin_memory":
            return arguments[0].clone()
        options = {key: value for key, value in options.items() if key != "pin_memory"}
        source = next((card for card in map(home, operands) if card.type in FULL), CPU)
        target = self._card(options["device"]) if options.get("device") is not None else source
        if source == CPU and target.type not in FULL:
            return function(*arguments, **options)
        self._check_operands(name, source, arguments, options)
        self.transfers += name in TRANSFERS
        options |= {"device": CPU} if target.type in FULL and "device" in options else {}
        is_new = target.type == "mps" and (name == "backward" or (function, len(operands)) not in self.tried)
        self.tried.add((function, len(operands)))
        with MpsOperators() if is_new else nullcontext():
            result = function(*arguments, **options)
        if name in ("as_tensor", "asarray") and source != target:
            result = result.clone()
        return result if name in ("__get__", "__set__") and not tensors(result) else self._held(result, target, name)

    def _card(self, name):
        card = torch.device(name)
        return (
            torch.device("mps:0" if card.type == "mps" else "cuda:0")
            if card.type in FULL and card.index is None
            else card
        )

    def _moved(self, name, tensor, *arguments, copy=False, **options):
        if name == "to":
            card, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
            card = home(arguments[0]) if tensors(arguments) else card or home(tensor)
        elif name == "type_as":
            card, dtype, layout = home(arguments[0]), arguments[0].dtype, None
        else:
            card, dtype, layout = name, None, None
        card = self._card(card)
        self.transfers += card != home(tensor)
        moved = tensor.to(
            CPU if card.type in FULL else card, dtype, copy=copy or card != home(tensor), memory_format=layout
        )
        return self._held(moved, card, name)

    def _check_operands(self, name, source, arguments, options):
        assert name not in ("numpy", "__array__"), f"{name} of a tensor on {source}"
        assert options.get("generator") is None, f"{name} on a card, with the CPU's generator"
        given = [*leaves([arguments, [*options.values()]])]
        assert name in TAKE_ARRAYS or not any(isinstance(each, np.ndarray) for each in given), f"{name} with an array"
        is_slice = name == "__getitem__" and not tensors(arguments[1])
        if not (is_slice or name in ONLY_LAY_OUT):
            assert BARELY_SUPPORTED.isdisjoint(each.dtype for each in tensors(given)), f"{name} of wide unsigned values"
        if source.type == "mps" and name.startswith("adaptive_"):
            sizes = np.array(arguments[0].shape[-int(name[-2]) :])
            assert not (sizes % arguments[1]).any(), f"MPS cannot {name} {sizes} into {arguments[1]}"
        assert source.type != "mps" or options.get("mode") != "area", "MPS pools only by whole factors"
        if name in ("__getitem__", "__setitem__"):  # indices may be on the CPU, and a plain slice takes from anywhere
            assert home(arguments[0]) == source or not any(home(each) == source for each in tensors(arguments[1]))
            given = [arguments[0], *arguments[2:]] if tensors(arguments[1]) else []
        homes = {home(each) for each in tensors(given) if each.ndim or home(each) != CPU}
        assert len(homes) < 2 or name in MAY_MIX, f"{name} mixes {homes}"

    def _held(self, result, card, name):
        if card.type not in FULL or name in ("__setitem__", "copy_"):
            return result
        if str(card) in self.too_old:
            raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nHelp")
        self.used.add(str(card))
        self.threads.add(threading.get_ident())
        assert card.type != "mps" or devices._OneCallAtATime.turn._is_owned(), f"{name} is outside computing_on"
        for tensor in tensors(result):
            assert card.type != "mps" or tensor.dtype not in (torch.float64, torch.complex128), f"{name} gives float64"
            if not hasattr(storage := tensor.untyped_storage(), "card"):
                if storage.nbytes() > self.room:
                    self.refusals += 1
                    raise RuntimeError(FULL[card.type])
                storage.card, self.largest = card, max(self.largest, storage.nbytes())
        return result


class Playing(TorchFunctionMode):
    def __init__(self, played):
        super().__init__()
        self.played = played

    def __torch_function__(self, function, types, arguments=(), options=None):
        return self.played.call(function, arguments, options or {})


@pytest.fixture
def play(monkeypatch):
    """Return a function that gives this computer the GPUs of a kind, in all threads, until the test ends."""
    if torch.backends.mps.is_available():
        pytest.skip("a played MPS would share what is kept by device with the real one")
    played, submit = Played([]), ThreadPoolExecutor.submit

    def in_play(work, *arguments, **options):
        with Playing(played):
            return work(*arguments, **options)

    def forget():
        devices.trouble_with.cache_clear()
        devices._automatic.cache_clear()

    def begin(*names):
        played.names[:] = names
        forget()
        return played

    monkeypatch.setattr(devices, "gpus", lambda: played.names)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda pool, *a, **k: submit(pool, partial(in_play, *a, **k)))
    monkeypatch.delenv(devices.AUTO_VARIABLE)
    with Playing(played):
        yield begin
    forget()


@pytest.fixture(params=["played", *(pytest.param(kind, marks=getattr(pytest.mark, kind)) for kind in FULL)])
def gpu(request):
    """The name of each kind of real GPU, and of the played one with the strictest rules."""
    if request.param in FULL:
        return request.param
    request.getfixturevalue("play")("mps")
    return "mps"
