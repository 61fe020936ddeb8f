"""The file that is being worked in. Nothing counts as done until it is on the disk."""

import asyncio
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.offline.bundle import (
    FILES_BYTES,
    MOST_FILES,
    Bundle,
    Fields,
    File,
    Step,
    Work,
    read_bundle,
    write_bundle,
)
from marina.offline.replica import Replica
from marina.runtime.background import now_ms
from marina.runtime.files import private_file, read_file
from marina.runtime.sandbox import Sandbox

Result = TypeVar("Result")


class WorkFile:
    """An offline file that is open for work. Hold the lock `turn` while using it."""

    replica: Replica

    def __init__(self, path: Path, sandbox: Sandbox) -> None:
        self.path, self._sandbox = path.resolve(), sandbox
        self.turn = asyncio.Lock()
        self._saved = read_file(self.path)
        self.bundle = read_bundle(self._saved)
        self._uploads: dict[int, File] = {}  # until a draft or a step names them

    async def open(self) -> None:
        """Loads the file and writes it back, so that a read-only file fails at once."""
        await self._rewind()
        self._save(self.bundle.work)

    async def _rewind(self) -> None:
        package, steps = self.bundle.checkout, self.bundle.work.steps
        self.replica = await self.run(lambda context: Replica(package, steps, context))

    async def run(self, work: Callable[[StepContext], Result]) -> Result:
        return await self._sandbox.step(work, now_ms(), 0)

    @property
    def files(self) -> dict[int, File]:
        return self.bundle.files | self._uploads

    async def attach(self, name: str, content: bytes) -> int:
        room = FILES_BYTES - sum(len(file.content) for file in self.files.values())
        if len(content) > room or len(self.files) >= MOST_FILES:
            raise Refusal(
                Cause.LIMIT,
                f'There is no room for "{name}". Offline work holds {MOST_FILES} files of'
                f" {FILES_BYTES >> 20} MB together, and {room >> 10:,} kB are left.",
            )
        file_id = 1 + secrets.randbits(52)
        self._uploads[file_id] = File(name, content)
        return file_id

    def save_draft(self, item: str, fields: Fields) -> None:
        work = self.bundle.work
        self._save(replace(work, drafts=work.drafts | {item: fields}))

    async def complete(self, item: str, fields: Fields) -> None:
        step, work = Step(item, now_ms(), fields), self.bundle.work
        await self.run(lambda context: self.replica.complete(step, context))
        others = {one.id for one in self.replica.open_items} - {item}
        drafts = {name: draft for name, draft in work.drafts.items() if name in others}
        try:
            self._save(replace(work, steps=[*work.steps, step], drafts=drafts))
        except Refusal:
            await self._rewind()
            raise

    def _save(self, work: Work) -> None:
        forms = [*work.drafts.values(), *(step.fields for step in work.steps)]
        named = {text for fields in forms for text in fields.values()}
        files = {id: file for id, file in (work.files | self._uploads).items() if str(id) in named}
        bundle = Bundle(self.bundle.checkout, replace(work, files=files))
        written = write_bundle(bundle)
        if self.path.exists() and read_file(self.path) != self._saved:
            raise Refusal(
                Cause.CONFLICT,
                f"Something else has changed {self.path.name}. Is it open twice?"
                " This form is not saved: stop `marina offline` and start it again.",
            )
        with private_file(self.path, overwrite=True) as file:
            file.write(written)
        self.bundle, self._saved, self._uploads = bundle, written, {}
