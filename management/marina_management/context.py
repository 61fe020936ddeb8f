"""What all of the operator's operations share."""

import asyncio
import hmac
from collections.abc import Callable, Hashable
from typing import TypeVar

from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import with_retries
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.connect import open_database
from marina.store.fleet import until_routers_have_seen
from marina.store.migrate import all_tables
from marina.store.secrets import Vault, token_digest
from marina.store.tenants import TenantRecord, find_tenant, next_revision
from marina.web.login_throttle import LoginThrottle
from marina_management.settings import ManagementSettings

Result = TypeVar("Result")


class ManagementContext:
    def __init__(self, settings: ManagementSettings) -> None:
        if not settings.admin_token:
            raise Refusal(Cause.INVALID, "The admin token must not be empty.")
        # Now, and not in a query's thread: others would find SQLAlchemy's ORM half imported.
        all_tables()
        self.settings = settings
        self.database = open_database(settings.database_url)
        self.vault = Vault(settings.key)
        self.job_added = asyncio.Event()
        self.cache: dict[Hashable, object] = {}  # see `marina.core.caching`
        self._login_throttle = LoginThrottle()

    async def check_token(self, token: str, caller: str) -> None:
        async def is_right() -> bool:
            return hmac.compare_digest(token_digest(token), token_digest(self.settings.admin_token))

        if not token or not await self._login_throttle.attempt("operator", caller, is_right):
            raise Refusal(Cause.UNAUTHENTICATED, "The admin token is missing or wrong.")

    async def audited_write(
        self, audit_entry: AuditEntry, change: Callable[[Connection], Result]
    ) -> Result:
        """Commits a change with its audit entry, and waits until every live router has seen it."""

        def audited(connection: Connection) -> tuple[int, Result]:
            next_revision(connection)
            result = change(connection)
            record_audit_entry(connection, audit_entry)
            return next_revision(connection), result

        revision, result = await self.database.write(audited)
        await self.until_seen(revision)
        return result

    async def until_seen(self, revision: int) -> None:
        await with_retries(lambda: until_routers_have_seen(self.database, revision))


def tenant_named(connection: Connection, name: str) -> TenantRecord:
    if tenant := find_tenant(connection, name):
        return tenant
    raise Refusal(Cause.NOT_FOUND, f'There is no tenant named "{name}".')
