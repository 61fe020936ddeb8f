"""Send: a task sends a message."""

import hashlib

from marina.core.automation.codelets import CODELET
from marina.core.automation.messages import sent_by
from marina.core.commands import ReadCase
from marina.core.views import CaseView
from marina_router.services import cases, messages
from marina_router.services.codelets.attempts import Attempt


async def begin(attempt: Attempt) -> None:
    tenant, item, reference = attempt.tenant, attempt.item, ""
    if not attempt.settings.text("key", ""):
        answer = await cases.run(tenant, attempt.number, CODELET, ReadCase(False), CaseView)
        reference = answer.reply.reference
    message = sent_by(attempt.spec, attempt.gateway, item.data, reference)
    sender = f"{attempt.number}{item.id}"
    # The same for every attempt at this item, so the message is sent once.
    message_id = hashlib.sha256(f"{sender} {item.enabled_at}".encode()).hexdigest()[:24]
    await messages.send(tenant, CODELET, message, message_id, sender)
    await attempt.answer({})
