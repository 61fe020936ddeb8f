"""Files that people attach to cases, and who may fetch them."""

import re
from collections.abc import Iterable

from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import with_retries
from marina.store import attachments
from marina.store.attachments import Attachment
from marina.store.launch_files import SOME_LAUNCH, launching
from marina.store.passed_attachments import attachment_sizes, given_to, pass_attachments
from marina.store.people import Person
from marina.store.search import find_case
from marina_router.routing.router import Tenant

FILE_BYTES = 10 * 1024 * 1024
BYTES_PER_PERSON_AND_CASE = 100 * 1024 * 1024
_ID = re.compile("[0-9]{1,18}")
_NAMED_ID = re.compile(r'(?:<id>|"id":)\s*([0-9]{1,18})\b')  # in XML or JSON
_NO_FILE = "There is no such file."


async def attach(tenant: Tenant, person: Person, number: int, name: str, content: bytes) -> int:
    """Store an uploaded file. `number` is 0 for a case that is yet to be launched."""
    if len(content) > FILE_BYTES:
        raise Refusal(
            Cause.LIMIT, f'A file may be {FILE_BYTES >> 20} MB at most; "{name}" is larger.'
        )
    file, room = Attachment(number, person.id, name, content), BYTES_PER_PERSON_AND_CASE
    if added := await tenant.router.database.write(
        attachments.add_attachment, tenant.id, file, room
    ):
        return added
    raise Refusal(Cause.QUOTA, f"One person may attach {room >> 20} MB to one case.")


async def give_to_case(tenant: Tenant, person: Person, ids: Iterable[str], number: int) -> None:
    if own := [int(id) for id in ids if _ID.fullmatch(id)]:
        await tenant.router.database.write(
            attachments.bind_attachments, tenant.id, person.id, own, number
        )


async def pass_on(tenant: Tenant, data: str, source: int, target: int) -> None:
    """Give a case the files that another case's data refers to. Call it before the data goes."""
    named = set(map(int, _NAMED_ID.findall(data)))
    if named and (ids := named.intersection(await tenant.read(attachment_sizes, source))):
        write = tenant.router.database.write
        await with_retries(lambda: write(pass_attachments, tenant.id, ids, target))


async def is_in_case(tenant: Tenant, file_id: int, file: Attachment, number: int) -> bool:
    is_own = file.number in (number, launching(number), SOME_LAUNCH)
    return is_own or number in await tenant.read(given_to, file_id)


async def find_attachment(tenant: Tenant, file_id: str) -> Attachment:
    wanted = int(file_id) if _ID.fullmatch(file_id) else 0
    file = await tenant.read_large(attachments.read_attachment, wanted)
    if file and tenant.only_models:
        numbers = [file.number, *await tenant.read(given_to, wanted)]
        found = [await tenant.read(find_case, number) for number in numbers]
        file = file if any(one and tenant.shows(one.specification_id) for one in found) else None
    if not file:
        raise Refusal(Cause.NOT_FOUND, _NO_FILE)
    return file


async def fetch(
    tenant: Tenant, person: Person, file_id: str, number: int = 0, seen: str = ""
) -> Attachment:
    """Get a file that the person may see.

    A clerk gets their own files, and those of case `number` that the data `seen` refers to.
    """
    file = await find_attachment(tenant, file_id)
    shown = file_id in _ID.findall(seen) and await is_in_case(tenant, int(file_id), file, number)
    if not (shown or file.person == person.id or person.administrator):
        raise Refusal(Cause.NOT_FOUND, _NO_FILE)
    return file
