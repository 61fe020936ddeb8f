"""The way in to all operations."""

from typing import Self

from marina.client.access import Keys, People, Webhooks
from marina.client.analyses import Analyses, References
from marina.client.calls import path
from marina.client.cases import Cases
from marina.client.checkouts import Checkouts
from marina.client.connections import Connection, Settings
from marina.client.records import Caller
from marina.client.specifications import Specifications
from marina.client.work import Incidents, Items, Leases


class Client:
    """One tenant's JSON API. Threads may share it.

    `url` and `api_key` default to MARINA_URL and MARINA_API_KEY. A call that gets no answer, or is
    told to come back later, is repeated for `retry_seconds`, and takes effect once.
    """

    def __init__(
        self,
        url: str = "",
        api_key: str = "",
        *,
        timeout_seconds: float = 60,
        retry_seconds: float = 60,
    ) -> None:
        self.settings = Settings.of(url, api_key, timeout_seconds, retry_seconds)
        api = self._api = Connection(self.settings)
        self.specifications = Specifications(api)
        self.cases = Cases(api)
        self.items = Items(api)
        self.leases = Leases(api)
        self.incidents = Incidents(api)
        self.webhooks = Webhooks(api)
        self.keys = Keys(api)
        self.people = People(api)
        self.analyses = Analyses(api)
        self.references = References(api)
        self.checkouts = Checkouts(api)

    def me(self) -> Caller:
        return self._api.get("/me", Caller)

    def attachment(self, attachment: str | int) -> bytes:
        """By the `id` in a value of type YDocumentType."""
        return self._api.get(path("attachments", attachment), bytes)

    def close(self) -> None:
        self._api.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
