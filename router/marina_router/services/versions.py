"""Versions that callers pass as numbers."""

from marina.core.refusals import Cause, Refusal
from marina.core.versions import normal_version
from marina_router.routing.router import Tenant


def version_of_number(tenant: Tenant, name: str, digits: str) -> str:
    """Read a version that was given as a number. Refuse one that may have lost zeros."""
    version = normal_version(digits)
    for one in tenant.specifications.values():
        is_longer = one.version != version and one.version.startswith(version)
        if name in (one.key, one.uri) and is_longer and not one.version[len(version) :].strip("0"):
            raise Refusal(
                Cause.INVALID,
                f"As a number, version {digits} could also mean {one.version}. Give it as text.",
            )
    return version
