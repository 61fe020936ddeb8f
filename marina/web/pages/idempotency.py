"""Makes a form act once, however often the browser sends it.

Each rendering of a page has a token of its own. The same token, address and content are a repeat,
which gets the reply of the first attempt. A form that was refused may be sent again.
"""

import asyncio
import hashlib
from time import monotonic
from typing import Protocol

import msgspec
from starlette.datastructures import FormData

from marina.core.refusals import Cause, Refusal

WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.2


class FormStore(Protocol):
    """Texts by key, shared by all processes that serve a site."""

    async def claim(self, key: str) -> str | None:
        """Claims a key, and returns None if it was new.

        Otherwise returns its text, which is empty until `put`.
        """

    async def put(self, key: str, text: str) -> None:
        """Give a claimed key its text."""

    async def delete(self, key: str) -> None: ...


class MemoryFormStore:
    """A `FormStore` in memory, for a site that one process serves to one person."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    async def claim(self, key: str) -> str | None:
        earlier = self._texts.get(key)
        self._texts.setdefault(key, "")
        return earlier

    async def put(self, key: str, text: str) -> None:
        self._texts[key] = text

    async def delete(self, key: str) -> None:
        self._texts.pop(key, None)


class Reply(msgspec.Struct, frozen=True):
    """What a form that has acted was answered with: a redirect and its notice, or a page."""

    path: str = ""
    notice: str = ""
    page: str = ""


async def first_reply(store: FormStore, key: str) -> Reply | None:
    """The reply to the first attempt, or None if this is it. Waits for one that is under way."""
    until = monotonic() + WAIT_SECONDS
    while (text := await store.claim(key)) == "":
        if monotonic() > until:
            raise Refusal(
                Cause.CONFLICT,
                "This form was sent before, and has had no answer yet. "
                "See whether it has taken effect before you fill it in again.",
            )
        await asyncio.sleep(_POLL_SECONDS)
    return None if text is None else msgspec.json.decode(text, type=Reply)


def fingerprint(form: FormData) -> str:
    """A digest of the fields and files, less the kit's own fields."""
    parts = []
    for name, value in form.multi_items():
        if not isinstance(value, str):
            content = hashlib.sha256(value.file.read()).hexdigest()
            value.file.seek(0)
            parts.append((name, f"{value.filename} {content}"))
        elif name != "csrf_token" and not name.startswith("_"):
            parts.append((name, value))
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
