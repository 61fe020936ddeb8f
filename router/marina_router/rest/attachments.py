"""The route for files that people have attached in the portal."""

from typing import Any

from fastapi import Response

from marina.web.pages import download
from marina_router.rest.calls import Call
from marina_router.rest.routing import routes
from marina_router.services.attachments import find_attachment

api = routes("Attachments")

_FILE: dict[str, Any] = {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}


@api.get("/attachments/{attachment_id}", response_class=Response, responses={200: _FILE})
async def get_attachment(call: Call, attachment_id: str) -> Response:
    """By the `id` in a value of type YDocumentType."""
    file = await find_attachment(call.tenant, attachment_id)
    return download(file.name, file.content)
