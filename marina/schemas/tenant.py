"""The operations that are methods of the client itself."""

from msgspec import field

from marina.schemas.api_keys import ApiKey
from marina.schemas.fields import CaseId, NoArguments, Record, Request
from marina.schemas.operations import BINARY, Mode, Resource, document, operation
from marina.schemas.scopes import ANY, READ, WORK


class Caller(Record, frozen=True):
    tenant: str
    key: ApiKey


class OfAttachment(Request, frozen=True):
    attachment: CaseId = field(name="attachment_id")


class Tenant(Resource[Mode]):
    me = operation(
        "GET /me", NoArguments, Caller, "Tells whose key this is.", scope=ANY, per_model=True
    )
    attachment = document(
        "GET /attachments/{attachment_id}",
        OfAttachment,
        BINARY,
        "Gives an attached file, by the `id` in a value of type YDocumentType.",
        scope=READ | WORK,
        per_model=True,
    )
