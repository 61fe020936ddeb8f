"""The messages that no case took, and a form to send one by hand."""

from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from marina.core.automation.messages import fields_of, new_message
from marina.core.datatypes import to_json
from marina.core.model import Decomposition
from marina.core.refusals import Refusal
from marina.web.pages import text_of
from marina_router.portal.request_context import Administrator
from marina_router.services import messages
from marina_router.services.messages.receivers import no_receiver, receivers_by_name, receivers_of

routes = APIRouter(prefix="/cases/messages")


@routes.get("")
async def untaken(
    context: Administrator, state: Literal["kept", "expired", "refused"] = "kept", after: str = ""
) -> Response:
    page = await messages.find_messages(context.tenant, state, cursor=after)
    names = [(name, name) for name in sorted(await receivers_by_name(context.tenant)) if name]
    return context.page("messages.html", page=page, state=state, names=names)


@routes.post("/new")
async def choose(context: Administrator) -> Response:
    form = await context.posted()
    address = {name: text_of(form, name) for name in ("name", "key", "broadcast", "any_case")}
    return context.redirect(f"/cases/messages/send?{urlencode(address)}")


@routes.api_route("/send", methods=["GET", "POST"])
async def send(
    context: Administrator, name: str, key: str = "", broadcast: str = "", any_case: str = ""
) -> Response:
    tenant = context.tenant
    if not (receivers := await receivers_of(tenant, name)):
        raise await no_receiver(tenant, name)
    spec = await tenant.model(receivers[0].specification_id)
    receiver = spec.gateways.get(receivers[0].decomposition) or spec.root
    fields, submission = fields_of(receiver), await context.submission(None)
    form = await context.form(spec, Decomposition(id=receiver.id), {}, fields, None, submission)
    try:
        if submission and submission.action == "submit" and form.is_valid:
            data = to_json(spec, fields, form.document)
            message = new_message(name, key, data, bool(broadcast), any_case=bool(any_case))
            sent = await messages.send(tenant, context.actor, message)
            if len(sent.cases) == 1:
                return context.redirect(f"/cases/{sent.cases[0]}", "This case took the message.")
            kept = "No case waits for it yet, so it is kept."
            reached = f"The message has reached {len(sent.cases):,} cases so far."
            return context.redirect("/cases/messages", reached if broadcast else kept)
    except Refusal as refusal:
        form.show_error(refusal)
    status = 200 if form.is_valid else 422
    return context.page(
        "message_new.html", form=form, name=name, key=key, broadcast=broadcast, status=status
    )


@routes.post("/{message_id}/discard")
async def discard(context: Administrator, message_id: str) -> Response:
    discarding = messages.discard(context.tenant, message_id)
    return await context.attempt(discarding, "/cases/messages", "The message is discarded.")
