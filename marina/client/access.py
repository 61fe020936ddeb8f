"""Operations on who may call a tenant, who works for it, and whom it tells."""

from collections.abc import Iterable, Sequence

from marina.client.calls import Call, path
from marina.client.connections import Resource
from marina.client.records import (
    ApiKey,
    Imported,
    NewApiKey,
    NewPerson,
    NewWebhook,
    Person,
    Webhook,
)
from marina.client.specifications import File, content_of


class Keys(Resource):
    def list(self) -> Sequence[ApiKey]:
        return self._api.listed("/keys", ApiKey)

    def create(self, name: str, *, read_only: bool = False) -> NewApiKey:
        return self._api.post("/keys", NewApiKey, {"name": name, "read_only": read_only})

    def rotate(self, key: str, *, grace_seconds: float = 0) -> NewApiKey:
        """`key` is its id. The old one goes on working for `grace_seconds`."""
        body = {"grace_seconds": grace_seconds}
        return self._api.post(path("keys", key, "rotate"), NewApiKey, body)

    def revoke(self, key: str) -> None:
        self._api.delete(path("keys", key))


class Webhooks(Resource):
    """No `events` means all."""

    def list(self) -> Sequence[Webhook]:
        return self._api.listed("/webhooks", Webhook)

    def get(self, webhook: str) -> Webhook:
        return self._api.get(path("webhooks", webhook), Webhook)

    def create(self, url: str, events: Sequence[str] = (), description: str = "") -> NewWebhook:
        body = {"url": url, "events": events, "description": description}
        return self._api.post("/webhooks", NewWebhook, body)

    def change(
        self, webhook: str, url: str, events: Sequence[str] = (), description: str = ""
    ) -> Webhook:
        """It keeps only its secret."""
        body = {"url": url, "events": events, "description": description}
        return self._api.send(Call("PUT", path("webhooks", webhook), Webhook, body))

    def delete(self, webhook: str) -> None:
        self._api.delete(path("webhooks", webhook))


class People(Resource):
    def list(self) -> Sequence[Person]:
        return self._api.listed("/people", Person)

    def put(self, people: Iterable[NewPerson]) -> Imported:
        """Adds them, and updates those whose login is known: all of them, or none."""
        return self._api.post("/people", Imported, {"items": tuple(people)})

    def import_file(self, file: File, *, dry_run: bool = False, fingerprint: str = "") -> Imported:
        """CSV, or the organisation export of YAWL's resource service.

        With the `fingerprint` of a dry run, it makes exactly the changes that were shown, or none.
        """
        query = {"dry_run": dry_run or None, "fingerprint": fingerprint}
        return self._api.send(
            Call("POST", "/people/import", Imported, content_of(file), query=query)
        )

    def remove(self, login: str) -> None:
        self._api.delete(path("people", login))
