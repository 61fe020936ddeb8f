"""Rotates the key of a data folder's deployment, or goes on with a rotation that was cut off."""

from collections.abc import Callable

from marina.cli.backups import existing_database
from marina.core.refusals import Cause, Refusal
from marina.node.folder import DataFolder, keep_secret
from marina.store.key_rotation import begin_rotation, finish_rotation
from marina.store.migrate import is_current
from marina.store.nodes import check_key, read_key_state
from marina.store.secrets import Vault

_SHORTEST_KEY = 32


async def rotate(
    folder: DataFolder, url: str, wait_seconds: float, tell: Callable[[str], None]
) -> int:
    async with existing_database(url or folder.database_url) as database:
        if not await database.read(is_current):
            raise Refusal(Cause.CONFLICT, "Start this version of Marina on the database first.")
        vault = Vault(folder.key(create=False), folder.keys)
        await database.read(check_key, vault)
        new = Vault(vault.key)
        if not (await database.read(read_key_state)).previous_key:
            new = Vault(keep_secret(folder.next_key_file))
            if len(new.key) < _SHORTEST_KEY:
                problem = f"The key in {folder.next_key_file} needs {_SHORTEST_KEY} characters."
                raise Refusal(Cause.INVALID, problem)
            if new.key != vault.key:
                await begin_rotation(database, Vault(vault.key), new)
            else:
                tell(f"The key in {folder.next_key_file} is the current one already.")
        return await finish_rotation(database, new, wait_seconds, tell)
