"""Handlers for messages."""

from marina.core.automation.messages import new_message
from marina.core.times import as_datetime, as_datetime_or_none
from marina.schemas.fields import Page
from marina.schemas.messages import (
    Message,
    Messages,
    MessageSearch,
    NewMessage,
    OfMessage,
    SentMessage,
)
from marina.web.problems import pointing_into
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import messages
from marina_router.services.records import AnsweredStep

api = Routes("Messages")


def _id_of(case: int) -> str | None:
    return str(case) if case else None


async def _sent_from(_: Call, step: AnsweredStep) -> SentMessage:
    return SentMessage(step.request_id, "delivered", [str(step.number)], None)


@api.serves(Messages.send, from_step=_sent_from)
async def send_message(call: Call, asked: NewMessage) -> SentMessage:
    message = new_message(
        asked.name, asked.key, asked.data, asked.broadcast, asked.keep_seconds, asked.any_case
    )
    message_id = once.request_id if (once := call.once()) else ""
    with pointing_into("data"):
        sent = await messages.send(
            call.tenant, call.actor, message, message_id, with_key=call.with_key
        )
    cases = [str(number) for number in sent.cases]
    kept = (as_datetime_or_none(sent.expires_at), _id_of(sent.key_used_by))
    return SentMessage(sent.id, sent.state.value, cases, *kept)


@api.serves(Messages.list)
async def list_messages(call: Call, asked: MessageSearch) -> Page[Message]:
    wanted, paging = (asked.state, asked.name, asked.key), call.paging
    page = await messages.find_messages(call.tenant, *wanted, paging.cursor, paging.limit)
    shown = [
        Message(
            *(row.id, row.name, row.key, row.state.value, row.sender or row.actor),
            sent_at=as_datetime(row.sent_at),
            expires_at=as_datetime(row.expires_at),
            cause=row.cause or None,
            key_used_by=_id_of(row.number),
        )
        for row in page.rows
    ]
    return Page(shown, page.cursor or None)


@api.serves(Messages.discard)
async def discard_message(call: Call, asked: OfMessage) -> None:
    await messages.discard(call.tenant, asked.message)
