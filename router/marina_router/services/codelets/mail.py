"""The Mail and Letter codelets."""

from marina.core.automation.codelets import CODELET
from marina.core.automation.mail import attached_names, letter_outputs
from marina.core.commands import ReadCase
from marina.core.documents import escape, parse
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal
from marina.core.templates import Filler
from marina.core.views import CaseView
from marina.store.attachments import read_attachment
from marina.store.people import Person
from marina_router.mail_server import checked_address
from marina_router.services import cases
from marina_router.services.attachments import attach, is_in_case
from marina_router.services.codelets.attempts import Attempt, RetryableFailure
from marina_router.services.letters import fill_letter, typeset
from marina_router.services.mail.message import Mail, one_line
from marina_router.services.mail.sending import NotSent, connections_of, send_mail
from marina_router.services.templates import brand_of, filler_for

_MOST_RECIPIENTS, _MOST_FILES = 20, 20
_FILES_BYTES = 15 * 2**20  # in base64, that is what most servers take
_TYPESETTING_SECONDS = 30
_WRITER = Person(id=CODELET.holder, login=CODELET.name)


async def _filler(attempt: Attempt) -> Filler:
    tenant, number = attempt.tenant, attempt.number
    case = await cases.run(tenant, number, CODELET, ReadCase(detail=False), CaseView)
    return filler_for(tenant, number, case.reply.reference, attempt.inputs)


def _template(attempt: Attempt, setting: str) -> str:
    """A setting without an attribute is the input of its name, which is text and no template."""
    return attempt.gateway.attributes.get(setting, "").strip() or f"{{{setting}}}"


async def mail(attempt: Attempt) -> Values:
    tenant, filler = attempt.tenant, await _filler(attempt)
    # Split before it is filled, so that a typed comma cannot add a recipient.
    to = [filler.fill(part) for part in filler.choose(_template(attempt, "to")).split(",")]
    recipients = list(dict.fromkeys(checked_address(one) for one in to if one.strip()))
    if not 0 < len(recipients) <= _MOST_RECIPIENTS:
        problem = f"A mail needs 1 to {_MOST_RECIPIENTS} addresses, but has {len(recipients)}."
        raise Refusal(Cause.INVALID, problem)
    subject, text, reply_to = (
        filler.fill(_template(attempt, setting)) for setting in ("subject", "text", "replyTo")
    )
    async with connections_of(tenant.router, tenant.id):
        # It may have been cancelled, or have timed out, while it waited for its turn.
        if not await Attempt.find(tenant, attempt.number, attempt.item.id, attempt.item.started_at):
            return {}
        message = Mail(
            id=attempt.idempotency_key,
            to=recipients,
            subject=subject,
            text=text,
            reply_to=reply_to and checked_address(reply_to),
            files=await _files(attempt),
            number=attempt.number,
        )
        try:
            await send_mail(tenant, message)
        except NotSent as error:
            raise RetryableFailure(str(error), error.retry_after) from None
    return {}


async def _files(attempt: Attempt) -> list[tuple[str, bytes]]:
    inputs, files = attempt.inputs, list[tuple[str, bytes]]()
    values = (parse(inputs[name]) for name in attached_names(attempt.gateway) if inputs.get(name))
    for element in (element for value in values for element in value.iter()):
        file_id, name = element.findtext("id", "").strip(), element.findtext("name", "")
        if not (file_id or name):
            continue
        wanted = int(file_id) if file_id.isdecimal() and len(file_id) < 18 else 0
        file = await attempt.tenant.read(read_attachment, wanted)
        if file is None or not await is_in_case(attempt.tenant, wanted, file, attempt.number):
            raise Refusal(Cause.NOT_FOUND, f'This case has no stored file "{one_line(name)}".')
        files.append((file.name, file.content))
        if len(files) > _MOST_FILES or sum(len(content) for _, content in files) > _FILES_BYTES:
            problem = f"A mail takes {_MOST_FILES} files and {_FILES_BYTES >> 20} MB at most."
            raise Refusal(Cause.LIMIT, problem)
    return files


async def letter(attempt: Attempt) -> Values:
    tenant, filler = attempt.tenant, await _filler(attempt)
    (output,) = letter_outputs(attempt.spec, attempt.gateway)
    paragraphs = fill_letter(_template(attempt, "template"), filler)
    title = one_line(filler.fill(_template(attempt, "fileName")), 100).removesuffix(".pdf")
    title = title.replace("/", "-").replace("\\", "-") or output
    content = await tenant.router.sandbox.run(
        typeset, brand_of(tenant), title, paragraphs, tenant=tenant.id, seconds=_TYPESETTING_SECONDS
    )
    name = f"{title}.pdf"
    file_id = await attach(tenant, _WRITER, attempt.number, name, content)
    return {output: f"<{output}><id>{file_id}</id><name>{escape(name)}</name></{output}>"}
