"""Publishes a draft as the next version of its model."""

from dataclasses import dataclass

from marina.analysis.editing.changes import Changes, changes_from, with_versions
from marina.analysis.editing.outline import Outline, outline_of
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina_router.routing.router import Tenant
from marina_router.services import specifications
from marina_router.services.editing import drafts
from marina_router.services.editing.drafts import SANDBOX_SECONDS
from marina_router.services.records import SpecificationRecord


@dataclass(frozen=True)
class Publication:
    """What publishing a text would do."""

    versions: list[str]  # of each model in the text
    latest: SpecificationRecord | None  # the loaded version that it would follow
    changes: Changes | None  # from that

    @property
    def is_published(self) -> bool:
        return self.changes is not None and self.changes.is_empty

    @property
    def follows(self) -> str:
        return str(self.latest.id) if self.latest else ""


async def read(tenant: Tenant, text: str) -> Outline:
    run = tenant.router.sandbox.run
    return await run(outline_of, text, tenant=tenant.id, seconds=SANDBOX_SECONDS)


async def publication_of(tenant: Tenant, text: str, specs: list[Specification]) -> Publication:
    uploads, loaded = await specifications.all_uploads(tenant), [*tenant.specifications.values()]
    versions = [specifications.new_version(uploads, spec) for spec in specs]
    if not (
        latest := next(filter(None, (specifications.highest(loaded, spec) for spec in specs)), None)
    ):
        return Publication(versions, None, None)
    source, run = await specifications.source_of(tenant, latest), tenant.router.sandbox.run
    changes = await run(changes_from, source, text, tenant=tenant.id, seconds=SANDBOX_SECONDS)
    return Publication(versions, latest, changes)


async def publish(tenant: Tenant, token: str, seen: str, follows: str) -> SpecificationRecord:
    """Publishes the revision `seen` and removes the draft. A text that is loaded adds no version.

    `follows` is the `Publication.follows` that its user has seen the changes from.
    """
    draft = await drafts.draft_of(tenant, token)
    if draft.revision != seen:
        raise Refusal(Cause.CONFLICT, "The draft was changed elsewhere. Look it over again first.")
    specs = (await read(tenant, draft.text)).specifications
    try:
        record = await _publish(tenant, draft.text, specs, follows)
    except Refusal as refusal:
        if refusal.cause is not Cause.CONFLICT:
            raise
        # Another request has taken the number, perhaps for this very text.
        record = await _publish(await tenant.router.tenant(tenant.name), draft.text, specs, follows)
    await drafts.discard(tenant, token, seen)
    return record


async def _publish(
    tenant: Tenant, text: str, specs: list[Specification], follows: str
) -> SpecificationRecord:
    publication = await publication_of(tenant, text, specs)
    if publication.latest and publication.is_published:
        return publication.latest
    if publication.latest and publication.follows != follows:
        raise Refusal(
            Cause.CONFLICT,
            f"Version {publication.latest.version} has just been published. "
            "See under Changes how yours differs from it, and then publish again.",
        )
    numbered = await tenant.router.sandbox.run(
        with_versions, text, publication.versions, tenant=tenant.id, seconds=SANDBOX_SECONDS
    )
    return (await specifications.upload(tenant, numbered))[0][0]
