"""Operations for offline work."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from marina.client.calls import Call, path
from marina.client.connections import Resource
from marina.client.records import Data, Record
from marina.client.specifications import File, content_of


class Option(Record, frozen=True):
    net: str
    tasks: list[str]
    exit: str
    obstacle: str | None


class CheckoutSummary(Record, frozen=True):
    id: str
    case: str
    net: str
    tasks: list[str]
    taken_by: str
    state: str  # out, returned, revoked, expired or case-ended
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None


class Entered(Record, frozen=True):
    task: str
    done_at: datetime | None  # None for a draft
    data: Data


class Return(Record, frozen=True):
    at: datetime
    refusal: str | None
    entered: list[Entered]


class Checkout(CheckoutSummary, frozen=True):
    returns: list[Return]


class Receipt(Record, frozen=True):
    checkout: CheckoutSummary
    steps: int
    finished: bool
    repeated: bool


class Checkouts(Resource):
    """`person` is a user name. Without one, the API key itself takes the work."""

    def options(self, item: str, *, person: str = "") -> Sequence[Option]:
        """The partitions that can go offline with a work item, the largest first."""
        return self._api.listed(path("items", item, "partitions"), Option, person=person)

    def take(
        self, item: str, *, person: str = "", exit: str = "", hours: float | None = None
    ) -> CheckoutSummary:
        """Reserves the partition that ends with `exit`, or else the largest."""
        body = {"person": person, "exit": exit} | ({} if hours is None else {"hours": hours})
        return self._api.post(path("items", item, "checkout"), CheckoutSummary, body)

    def download(self, checkout: str) -> bytes:
        return self._api.get(path("checkouts", checkout, "file"), bytes)

    def search(self, case: str = "") -> Iterator[CheckoutSummary]:
        return self._api.pages("/checkouts", CheckoutSummary, case=case)

    def get(self, checkout: str) -> Checkout:
        return self._api.get(path("checkouts", checkout), Checkout)

    def give_back(self, file: File) -> Receipt:
        """Raises `Conflict` if the work can no longer take effect. `get` then has its data."""
        return self._api.send(Call("POST", "/returns", Receipt, content_of(file)))

    def revoke(self, checkout: str) -> CheckoutSummary:
        return self._api.post(path("checkouts", checkout, "revoke"), CheckoutSummary)
