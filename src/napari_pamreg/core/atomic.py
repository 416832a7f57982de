"""Writing a file or folder so that no kill, no second run and no open window costs a result."""

import errno
import itertools
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from napari_pamreg.core.errors import PamregError

SCRATCH = ".partial-"
DISPOSABLE = "disposable"  # a file that marks a scratch folder while it holds nothing that would be missed
NAME_KEPT = 12  # characters from the end of a name: room for any ending, and short for Windows' 260 to a path
NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # what some network drives answer


class NotReplacedError(PamregError):
    """What was written is whole, but could not take its name. It is at `kept`."""

    kept: Path


@contextmanager
def locked(path: Path, known_as: Path | None = None) -> Iterator[None]:
    """Keep every other run from writing the path. The system lets go of the lock if this one is killed."""
    lock = _lock_of(path)
    busy = PamregError(f"{known_as or path} is being written by another run. Wait for it, or choose another output.")
    if lock.is_locked:
        raise busy
    was_killed = os.path.lexists(lock.lock_file)
    try:
        lock.acquire()
    except Timeout:
        raise busy from None
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise PamregError(f"{known_as or path} cannot be written: {error.strerror}.") from error
    try:
        if was_killed and lock.is_locked:
            for scratch in path.parent.glob(f"{_prefix(path)}-*"):
                _discard(scratch)
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there the release removes it
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to. It takes the final name only if the block succeeds."""
    path = Path(path)
    if path.parent.name.startswith(SCRATCH):  # it is scratch already
        yield path
        return
    with nullcontext() if _lock_of(path).is_locked else locked(path):
        scratch = path.with_name(f"{_prefix(path)}-{secrets.token_hex(2)}")
        scratch.mkdir()
        try:
            (scratch / DISPOSABLE).touch()
            yield (new := scratch / f"_{path.name[-NAME_KEPT:]}")
            _put_in_place(new, path)
        finally:
            _discard(scratch)


def _prefix(path: Path) -> str:
    return f"{SCRATCH}{zlib.crc32(os.fsencode(path.name.casefold())):08x}"


def _lock_of(path: Path) -> BaseFileLock:
    """Return the path's one lock, whose `is_locked` tells whether this very thread holds it."""
    return FileLock(Path(os.path.realpath(path.parent), f"{_prefix(path)}.lock"), blocking=False, is_singleton=True)


def _discard(scratch: Path) -> None:
    if (scratch / DISPOSABLE).exists():
        shutil.rmtree(scratch, ignore_errors=True)


def _put_in_place(new: Path, path: Path) -> None:
    mark, old = new.with_name(DISPOSABLE), new.with_name("old")
    if not (mark.exists() and new.exists()):
        raise PamregError(f"{path} was not written: its scratch folder was removed meanwhile.")
    mark.unlink()
    try:
        if path.is_dir() and new.is_dir():  # a folder cannot be replaced in one step
            path.replace(old)
        new.replace(path)
    except OSError as error:
        raise _keep_both(new, old, path, error) from error
    finally:
        if not new.exists() and (path.exists() or not old.exists()):
            mark.touch()


def _keep_both(new: Path, old: Path, path: Path, cause: OSError) -> NotReplacedError:
    """Put the old one back and the new one beside it. What cannot be moved stays in the scratch folder."""
    with suppress(OSError):
        old.rename(path)
    with suppress(OSError):
        new = new.rename(_spare_name(path))
    error = NotReplacedError(
        f"{path} could not be replaced ({cause.strerror or cause}). It may be open in another program. "
        f"The new one is {new}" + (f", and the old one {old}." if old.exists() else ".")
    )
    error.kept = new
    return error


def _spare_name(path: Path) -> Path:
    """Return the first of `scan-new.ome.tif`, `scan-new2.ome.tif` and so on that is free."""
    first, dot, rest = path.name.partition(".")
    spares = (path.with_name(f"{first}-new{number}{dot}{rest}") for number in itertools.chain([""], itertools.count(2)))
    return next(spare for spare in spares if not os.path.lexists(spare))
