"""Keeps what pages remember of forms in the central database, sealed and for a day."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass

from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import with_retries
from marina.store import idempotency
from marina.store.database import Database
from marina.store.secrets import Vault, token_digest

OPERATOR = 0  # in place of a tenant's id


@dataclass
class DatabaseFormStore:
    database: Database
    vault: Vault
    tenant_id: int
    cases: Collection[int] = ()  # with any of which a text is erased

    async def claim(self, key: str) -> str | None:
        mine = idempotency.KeyUse("", secrets.token_hex(12), [])
        first = await with_retries(
            lambda: self.database.write_statement(idempotency.claim_key, *self._row(key), mine)
        )
        if first.request_id == mine.request_id:
            return None
        if first.status == idempotency.ERASED:
            raise Refusal(Cause.NOT_FOUND, "This form was sent before, and its case is erased.")
        return first.secret and self.vault.unseal(first.secret)

    async def put(self, key: str, text: str) -> None:
        row, sealed = self._row(key), self.vault.seal(text)
        keep, cases = idempotency.keep_reply, tuple(self.cases)
        await with_retries(
            lambda: self.database.write_statement(keep, *row, 200, b"", sealed, cases)
        )

    async def delete(self, key: str) -> None:
        await with_retries(
            lambda: self.database.write_statement(idempotency.delete_key, *self._row(key))
        )

    def _row(self, key: str) -> tuple[int, str]:
        return self.tenant_id, token_digest(f"form {key}")
