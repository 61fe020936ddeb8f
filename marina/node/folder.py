"""The data folder: the default database, the generated secrets, and Ray's files."""

import fcntl
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from marina.core.refusals import Cause, Refusal
from marina.runtime.files import private_file

DEFAULT = Path("marina-data")


def keep_secret(path: Path, make: Callable[[], str] = secrets.token_hex) -> str:
    """Reads a secret's file, after creating it for its owner only if there is none."""
    if not path.exists():
        with private_file(path, overwrite=False) as file:
            file.write(f"{make()}\n".encode())
    return path.read_text(encoding="utf-8-sig").strip()


class DataFolder:
    def __init__(self, path: Path = DEFAULT) -> None:
        self.path = path.absolute()
        self.ray = self.path / "ray"
        self.health = self.path / "healthy"  # touched every second while the node is well
        self.alive = self.path / "alive"  # and while its supervisor runs, well or not
        self._admin_url = self.path / "admin-url"

    @property
    def database_url(self) -> str:
        return f"sqlite:///{self.path}/marina.db"

    def key(self, create: bool = True) -> str:
        return self._secret("MARINA_KEY", "key", create)

    @property
    def key_file(self) -> Path:
        return Path(os.environ.get("MARINA_KEY_FILE") or self.path / "key")

    @property
    def next_key_file(self) -> Path:
        return self.key_file.with_name(f"{self.key_file.name}.next")

    def keys(self) -> list[str]:
        """Reads those of the key and the next key that are there as files, in that order."""
        found = []
        # The next one first, since it may be renamed meanwhile.
        for path in (self.next_key_file, self.key_file):
            with suppress(OSError, UnicodeError):
                found.append(path.read_text(encoding="utf-8-sig").strip())
        return [key for key in reversed(found) if key]

    def promote_next_key(self) -> bool:
        """Puts the next key in place of the key, unless that is a variable or cannot be written."""
        if self.next_key_file.exists():
            if os.environ.get("MARINA_KEY", "").strip():
                return False
            try:
                self.next_key_file.replace(self.key_file)
            except OSError:
                return False
        return True

    def admin_token(self, create: bool = True) -> str:
        return self._secret("MARINA_ADMIN_TOKEN", "admin-token", create)

    def admin_token_source(self) -> str:
        if os.environ.get("MARINA_ADMIN_TOKEN", "").strip():
            return "MARINA_ADMIN_TOKEN"
        return os.environ.get("MARINA_ADMIN_TOKEN_FILE") or str(self.path / "admin-token")

    def admin_url(self) -> str:
        """Returns where management last listened, if it ran from this folder."""
        return self._admin_url.read_text() if self._admin_url.exists() else ""

    def remember_admin_url(self, url: str) -> None:
        self._admin_url.write_text(url)

    def _secret(self, variable: str, name: str, create: bool) -> str:
        if given := os.environ.get(variable, "").strip():
            return given
        named = os.environ.get(f"{variable}_FILE")
        path = Path(named) if named else self.path / name
        try:
            if not path.exists() and (named or not create):
                raise Refusal(Cause.INVALID, f"Set {variable}: there is no file {path}.")
            secret = keep_secret(path)
        except (OSError, UnicodeError) as error:
            raise Refusal(Cause.INVALID, f"Cannot read {path}: {error}") from None
        if not secret:
            raise Refusal(Cause.INVALID, f"The file {path} is empty.")
        return secret

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Make the folder, and keep other programs out of it."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = (self.path / "lock").open("a")
        except OSError as error:
            message = f"Cannot use the data folder {self.path}: {error.strerror}."
            raise Refusal(Cause.INVALID, message) from None
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = f"The data folder {self.path} is in use by another Marina."
                raise Refusal(Cause.CONFLICT, message) from None
            yield
