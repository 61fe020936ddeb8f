"""The clients of a tenant's JSON API. Their methods are the operations in `marina.schemas`."""

from typing import Any, ClassVar, Self

from marina.client.composite import Analyses, Bulk, Cases, Leases, Specifications
from marina.client.connections import AsyncConnection, Connection, Settings
from marina.schemas.api_keys import Keys
from marina.schemas.audit import AuditLog
from marina.schemas.calendar import Calendars
from marina.schemas.checkouts import Checkouts
from marina.schemas.incidents import Incidents
from marina.schemas.items import Items
from marina.schemas.messages import Messages
from marina.schemas.notes import Notes
from marina.schemas.operations import Async, Blocking, Mode
from marina.schemas.people import People
from marina.schemas.reference_models import References
from marina.schemas.reports import Reports
from marina.schemas.secrets import Secrets
from marina.schemas.sso import Sso
from marina.schemas.tenant import Tenant
from marina.schemas.webhooks import Webhooks


class _Client(Tenant[Mode]):
    _connect: ClassVar[Any]

    def __init__(
        self,
        url: str = "",
        api_key: str = "",
        *,
        timeout_seconds: float = 60,
        retry_seconds: float = 60,
    ) -> None:
        """`url` and `api_key` default to MARINA_URL and MARINA_API_KEY.

        A call that gets no answer, or is told to come back later, is repeated for `retry_seconds`,
        and takes effect once.
        """
        self.settings = Settings.of(url, api_key, timeout_seconds, retry_seconds)
        connection = self._connect(self.settings)
        super().__init__(connection)
        self._http = connection.http
        self.specifications: Specifications[Mode] = Specifications(connection)
        self.cases: Cases[Mode] = Cases(connection)
        self.bulk: Bulk[Mode] = Bulk(connection)
        self.items: Items[Mode] = Items(connection)
        self.leases: Leases[Mode] = Leases(connection)
        self.messages: Messages[Mode] = Messages(connection)
        self.incidents: Incidents[Mode] = Incidents(connection)
        self.notes: Notes[Mode] = Notes(connection)
        self.webhooks: Webhooks[Mode] = Webhooks(connection)
        self.secrets: Secrets[Mode] = Secrets(connection)
        self.keys: Keys[Mode] = Keys(connection)
        self.audit: AuditLog[Mode] = AuditLog(connection)
        self.people: People[Mode] = People(connection)
        self.calendar: Calendars[Mode] = Calendars(connection)
        self.sso: Sso[Mode] = Sso(connection)
        self.analyses: Analyses[Mode] = Analyses(connection)
        self.references: References[Mode] = References(connection)
        self.reports: Reports[Mode] = Reports(connection)
        self.checkouts: Checkouts[Mode] = Checkouts(connection)


class Client(_Client[Blocking]):
    """One tenant's JSON API, with methods that block. Threads may share it."""

    _connect = Connection

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Client[Async]):
    """One tenant's JSON API for `asyncio`. The tasks of one event loop may share it."""

    _connect = AsyncConnection

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
