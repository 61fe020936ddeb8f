"""The handler for files that people have attached in the portal."""

from fastapi import Response

from marina.schemas.tenant import OfAttachment, Tenant
from marina.web.pages import download
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services.attachments import find_attachment

api = Routes("Attachments")


@api.serves(Tenant.attachment)
async def get_attachment(call: Call, asked: OfAttachment) -> Response:
    file = await find_attachment(call.tenant, str(asked.attachment))
    return download(file.name, file.content)
