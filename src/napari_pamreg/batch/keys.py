"""A cluster's key file: where its scheduler listens, and the TLS key and certificate that it alone accepts.

Whoever can talk to a dask scheduler can run code on its workers, so the file is for its owner's eyes only.
"""

import os
import stat
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from distributed import Security
from pydantic import BaseModel, Field, ValidationError

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.errors import PamregError

PATIENCE = 60  # seconds for a scheduler to start, and for its file to show on a network drive
POLL = 0.1  # seconds
LONGEST_FILE = 10**5  # bytes


class Keys(BaseModel):
    address: str = Field(pattern="^tls://")
    certificate: str = Field(pattern="^-----BEGIN ")
    key: str = Field(pattern="^-----BEGIN ", repr=False)

    @property
    def security(self) -> Security:
        """Each end shows the certificate, and trusts no other."""
        roles = ("client", "scheduler", "worker")
        shown = {f"tls_{role}_cert": self.certificate for role in roles} | {
            f"tls_{role}_key": self.key for role in roles
        }
        return Security(require_encryption=True, tls_ca_file=self.certificate, **shown)

    def save(self, path: Path) -> None:
        # Windows ignores a file's mode. There, one that is made in a temporary folder stays its owner's alone.
        with atomic(path) as scratch, TemporaryDirectory(dir=scratch.parent) as private:
            file = Path(private, "keys")
            file.touch(stat.S_IRUSR | stat.S_IWUSR)
            if os.name == "posix" and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                raise PamregError(f"{path} would be open to others on this drive. Put it in your home folder.")
            file.write_text(self.model_dump_json(), "utf-8")
            file.replace(scratch)

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            try:
                return cls.model_validate_json(file.read(LONGEST_FILE))
            except ValidationError:  # whose text would quote the key
                raise PamregError(f"{path} is not a key file from pamreg cluster scheduler.") from None

    @classmethod
    def awaited(cls, path: Path, check_cancelled: Callable[[], object] = lambda: None) -> Self:
        """Load the file of a scheduler that may still be starting."""
        deadline = time.monotonic() + PATIENCE
        while not path.exists():
            if time.monotonic() > deadline or not path.parent.is_dir():
                raise PamregError(f"{path} does not exist. Start pamreg cluster scheduler with this key file.")
            check_cancelled()
            time.sleep(POLL)
        return cls.load(path)
