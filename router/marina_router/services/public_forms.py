"""Launch forms that are open to the public: opening them, and what a stranger may do with one."""

import hmac
import logging
import re
from base64 import urlsafe_b64encode
from dataclasses import dataclass

from cachetools import TTLCache
from sqlalchemy import Connection

from marina.core.caching import cached, cached_async
from marina.core.commands import Launch
from marina.core.hidden_variables import is_set
from marina.core.items import Actor
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.schemas.specifications import MOST_PUBLIC_MEGABYTES, MOST_PUBLIC_PER_HOUR
from marina.store import public_forms
from marina.store.attachments import bind_attachments
from marina.store.people import Person
from marina.store.public_forms import HOUR_MS, Receipt
from marina.store.public_forms import PublicForm as PublicForm
from marina.store.secrets import token_digest
from marina.store.specifications import SpecificationRecord
from marina.web.forms import Form, Submission
from marina_router.routing.router import Router, Tenant
from marina_router.services.attachments import attach
from marina_router.services.launches import launch_once
from marina_router.services.specifications import loaded
from marina_router.services.tenant_keys import lasting_key

log = logging.getLogger(__name__)

PUBLIC = Actor("public form", "public")
DATA_BYTES = 100_000
_ADDRESS_SHARE, _LEAST_PER_ADDRESS = 10, 5  # one address gets a tenth of the hour's cases
_UPLOADS_PER_CASE = 4  # files get replaced, and forms sent twice
_NOT_OPEN = "This form is not open."
_NOT_NOW = "This form cannot be taken just now. What you entered is still here: send it later."


@cached_async
async def open_forms(tenant: Tenant) -> list[PublicForm]:
    """Lists the open forms whose model is loaded."""
    keys = {record.key for record in tenant.specifications.values()}
    return [form for form in await tenant.read(public_forms.list_forms) if form.model in keys]


def url_of(tenant: Tenant, form: PublicForm) -> str:
    return f"{tenant.router.settings.public_url}/public/{tenant.name}/forms/{form.name}"


async def checked_form(
    tenant: Tenant, record: SpecificationRecord, per_hour: int, megabytes: int
) -> PublicForm:
    """Makes the form to store with `put_form`, if the model and the limits allow one."""
    if not 1 <= per_hour <= MOST_PUBLIC_PER_HOUR:
        raise Refusal(Cause.INVALID, f"Cases an hour must be from 1 to {MOST_PUBLIC_PER_HOUR:,}.")
    if not 0 <= megabytes <= MOST_PUBLIC_MEGABYTES:
        raise Refusal(Cause.INVALID, f"Megabytes must be from 0 to {MOST_PUBLIC_MEGABYTES}.")
    spec = await tenant.model(loaded(tenant, record.key).id)
    if names := _not_for_strangers(await _form(tenant, spec, None)):
        raise Refusal(
            Cause.INVALID,
            f"The form would have to ask for {', '.join(names)}, which the model hides or makes"
            " read-only. Give that a default value.",
        )
    name = re.sub("[^a-z0-9]+", "-", record.uri.removesuffix(".yawl").lower()).strip("-")
    return PublicForm(record.key, name[:60] or "form", per_hour, megabytes)


def put_form(connection: Connection, tenant_id: int, form: PublicForm) -> PublicForm:
    return public_forms.put_form(connection, tenant_id, form)


def close_form(connection: Connection, tenant_id: int, record: SpecificationRecord) -> None:
    public_forms.delete_form(connection, tenant_id, record.key)


async def _form(tenant: Tenant, spec: Specification, submission: Submission | None) -> Form:
    return await tenant.router.sandbox.step(
        lambda context: Form(spec, spec.root, {}, spec.root.inputs, None, context, submission),
        now_ms(),
        tenant.id,
    )


def _not_for_strangers(form: Form) -> list[str]:
    """A form asks even for a hidden variable if nothing else can give it a valid value."""
    asked = (question.variable for question in form.questions)
    marks = ("hide", "blackout", "readOnly")
    return [one.name for one in asked if any(is_set(one, mark) for mark in marks)]


@cached
def _sent_by_address(router: Router) -> TTLCache[tuple[int, str, str, int], float]:
    return TTLCache(100_000, HOUR_MS / 1000)


@dataclass
class Application:
    """One stranger's use of an open form. `browser` is a secret that only their browser has."""

    tenant: Tenant
    public: PublicForm
    record: SpecificationRecord
    browser: str
    address: str
    _uploaded: int = 0

    @classmethod
    async def begin(cls, tenant: Tenant, name: str, browser: str, address: str) -> "Application":
        public = next((one for one in await open_forms(tenant) if one.name == name), None)
        if public is None:
            raise Refusal(Cause.NOT_FOUND, _NOT_OPEN)
        return cls(tenant, public, loaded(tenant, public.model), browser, address)

    @property
    def _sender(self) -> str:
        return f"public:{token_digest(self.browser)[:32]}"

    @property
    def _too_large(self) -> Refusal:
        if not self.public.megabytes:
            return Refusal(Cause.LIMIT, "This form takes no files.")
        return Refusal(Cause.LIMIT, f"Your files may be {self.public.megabytes} MB in all.")

    async def form(self, submission: Submission | None) -> Form:
        spec = await self.tenant.model(self.record.id)
        form = await _form(self.tenant, spec, submission)
        if _not_for_strangers(form):  # in a version that came after it was opened
            raise Refusal(Cause.NOT_FOUND, _NOT_OPEN)
        return form

    async def receipt_token(self, key: str) -> str:
        """The same for each repeat of a form. A shared address gives another browser another."""
        sent = f"{self.public.name} {self.browser} {key}".encode()
        digest = hmac.digest(await lasting_key(self.tenant, "receipts"), sent, "sha256")
        return urlsafe_b64encode(digest[:24]).decode()

    async def earlier(self, token: str) -> Receipt | None:
        return await self.tenant.read(public_forms.find_receipt, token_digest(token))

    async def keep_file(self, name: str, content: bytes) -> int:
        room = self.public.megabytes << 20
        self._uploaded += len(content)
        if self._uploaded > room or not room:
            raise self._too_large
        await self._admit(0, len(content))
        return await attach(self.tenant, Person(id=self._sender, login=""), 0, name, content)

    async def launch(self, form: Form, token: str, fingerprint: str) -> Receipt:
        """Launches the case once for this token, and returns the receipt of what came first."""
        tenant, write = self.tenant, self.tenant.router.database.write
        if len(form.document.encode()) > DATA_BYTES:
            raise Refusal(Cause.LIMIT, f"A form may hold {DATA_BYTES:,} bytes of text. Shorten it.")
        files = await self._own_files(form)
        await self._admit(1, len(form.document))
        once = (f"public {token}", fingerprint)

        async def give_files(number: int) -> None:
            await write(bind_attachments, tenant.id, self._sender, files, number)

        try:
            launched = await launch_once(
                tenant, self.record.id, PUBLIC, Launch(form.document), *once, give_files
            )
        except Refusal as refusal:
            # Its message may name quotas, other cases or the model's queries.
            if refusal.cause in (Cause.UNAVAILABLE, Cause.QUOTA, Cause.RATE):
                raise Refusal(refusal.cause, _NOT_NOW) from None
            log.warning("the form %s of %s was refused", self.public.name, tenant.name)
            raise Refusal(refusal.cause, "This form cannot be taken. Please contact us.") from None
        first = "" if launched.earlier and launched.differs else fingerprint
        receipt = Receipt(launched.number, first)
        await write(public_forms.add_receipt, tenant.id, token_digest(token), receipt)
        return receipt

    async def _own_files(self, form: Form) -> set[int]:
        named = form.attachments
        ids = {int(one) for one in named if one.isdecimal() and len(one) < 18}
        count, size = await self.tenant.read(public_forms.measure_files, self._sender, ids)
        if count < len(named):
            raise Refusal(Cause.INVALID, "A file is no longer here. Remove it, and add it again.")
        if size > self.public.megabytes << 20:
            raise self._too_large
        return ids

    async def _admit(self, cases: int, size: int) -> None:
        """Counts cases or an upload against the limits of the address, the form and the tenant."""
        tenant, public, now = self.tenant, self.public, now_ms()
        counts = _sent_by_address(tenant.router)
        whose = (tenant.id, public.name, self.address, now // HOUR_MS)
        allowed = max(_LEAST_PER_ADDRESS, public.per_hour // _ADDRESS_SHARE)
        # An upload counts as the part of a case that its size is of a case's files.
        used = counts.get(whose, 0) + (cases or size / (_UPLOADS_PER_CASE * public.megabytes << 20))
        if used >= allowed + 1:
            raise Refusal(Cause.RATE, _NOT_NOW)
        counts[whose] = used
        use = (tenant.id, public.model, now, cases, 0 if cases else size)
        if not (
            await tenant.read(public_forms.has_room, self.record.id, size)
            and await tenant.router.database.write(public_forms.count_use, *use)
        ):
            raise Refusal(Cause.RATE, _NOT_NOW)
