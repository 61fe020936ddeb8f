"""Keeps what pages remember of forms in the central database, sealed and for a day."""

import secrets
from dataclasses import dataclass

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

    async def claim(self, key: str) -> str | None:
        mine = idempotency.KeyUse("", secrets.token_hex(12), [])
        first = await with_retries(
            lambda: self.database.write_statement(idempotency.claim_key, *self._row(key), mine)
        )
        if first.request_id == mine.request_id:
            return None
        return first.secret and self.vault.unseal(first.secret)

    async def put(self, key: str, text: str) -> None:
        row, sealed = self._row(key), self.vault.seal(text)
        await with_retries(
            lambda: self.database.write_statement(idempotency.keep_reply, *row, 200, b"", sealed)
        )

    async def delete(self, key: str) -> None:
        await with_retries(
            lambda: self.database.write_statement(idempotency.delete_key, *self._row(key))
        )

    def _row(self, key: str) -> tuple[int, str]:
        return self.tenant_id, token_digest(f"form {key}")
