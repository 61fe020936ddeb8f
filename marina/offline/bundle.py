"""The file that goes offline and comes back. docs/offline.md has its format."""

import hashlib
from codecs import BOM_UTF8
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from marina.core.items import Item
from marina.core.refusals import Cause, Refusal
from marina.core.views import NetView

FORMAT = "marina-offline"
VERSION = 1
BUNDLE_BYTES = 10 * 1024 * 1024
FILES_BYTES = 6 * 1024 * 1024  # as Base64, this leaves 2 MB for what is typed
MOST_FILES = 200

Time = Annotated[int, Meta(ge=0, le=253_402_300_799_000)]  # up to the year 9999
FileId = Annotated[int, Meta(ge=1, le=2**52)]
Fields = dict[str, str]


class File(Struct, frozen=True):
    name: Annotated[str, Meta(max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")]
    content: bytes


class CheckedOutPartition(Struct, frozen=True, omit_defaults=True):
    """The checked-out partition.

    The server keeps a copy, and refuses a return that differs from it.
    """

    id: Annotated[int, Meta(ge=1)]
    tenant: str
    case: int
    reference: str
    person: str
    created_at: Time
    expires_at: Time
    model: str
    nets: list[NetView]
    items: list[Item]
    files: dict[FileId, File]
    language: str = "en"  # left out if English, so that older files keep their digests


class Step(Struct, frozen=True):
    """A completed form. The server makes the item's output from its fields anew."""

    item: str
    at: Time
    fields: Fields


class Work(Struct, frozen=True):
    steps: list[Step] = field(default_factory=list)
    drafts: dict[str, Fields] = field(default_factory=dict)  # by item
    files: Annotated[dict[FileId, File], Meta(max_length=MOST_FILES)] = field(default_factory=dict)


class Bundle(Struct, frozen=True):
    checkout: CheckedOutPartition
    work: Work

    @property
    def files(self) -> dict[int, File]:
        return self.checkout.files | self.work.files


def digest(content: Any) -> str:
    """The SHA-256 of the content, whatever the layout of its JSON."""
    plain = msgspec.to_builtins(content, str_keys=True)
    return hashlib.sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()


def write_bundle(bundle: Bundle) -> bytes:
    content = msgspec.to_builtins(bundle, str_keys=True)
    head = {"format": FORMAT, "version": VERSION, "sha256": digest(content)}
    written = msgspec.json.encode(head | content)
    _check_size(written)
    return written


def read_bundle(written: bytes) -> Bundle:
    _check_size(written)
    try:
        content = msgspec.json.decode(written.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        if FORMAT.encode() in written[:200]:
            raise _invalid("This offline file is cut off or damaged. Copy it again.") from None
        content = None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise _invalid("This is not a file of offline work as Marina saves it.")
    if content.pop("version", None) != VERSION:
        raise _invalid(f"This offline file is not of version {VERSION}, which this Marina reads.")
    if content.pop("sha256", None) != digest(content):
        raise _invalid("This offline file has been changed or damaged since Marina saved it.")
    try:
        return msgspec.convert(content, Bundle, str_keys=True)
    except msgspec.ValidationError as error:
        raise _invalid(f"This offline file is not as Marina saves it: {error}.") from None


def _check_size(written: bytes) -> None:
    if len(written) > BUNDLE_BYTES:
        raise Refusal(Cause.LIMIT, f"An offline file may be {BUNDLE_BYTES >> 20} MB at most.")


def _invalid(message: str) -> Refusal:
    return Refusal(Cause.INVALID, message)
