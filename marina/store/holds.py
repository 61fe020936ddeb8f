"""Pauses a tenant's own activity while it is imported from YAWL, or is a restored copy."""

from sqlalchemy import Connection, select, update

from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.tables import tenants
from marina.store.tenants import TenantState, change_settings, read_tenant


def set_held(connection: Connection, tenant_id: int, held: bool, actor: str) -> None:
    """Holds an active tenant or releases a held one, with an audit entry. Call `revise` first."""
    if read_tenant(connection, tenant_id).settings.restored:  # that is the operator's to release
        return
    old, new = TenantState.ACTIVE, TenantState.HELD
    if not held:
        old, new = new, old
    this = update(tenants).where(tenants.c.id == tenant_id, tenants.c.state == old)
    if name := connection.scalar(this.values(state=new).returning(tenants.c.name)):
        change_settings(connection, tenant_id, held=held)
        action = "tenant.hold" if held else "tenant.release"
        record_audit_entry(connection, AuditEntry(actor, action, f"tenant/{name}"))


def change_holds(connection: Connection, tenant_id: int, **holds: bool) -> None:
    """Sets `held` or `restored`. A suspended tenant stays so. Call `revise` first."""
    change_settings(connection, tenant_id, **holds)
    state = read_tenant(connection, tenant_id).settings.unsuspended_state
    served = tenants.c.state.in_((TenantState.ACTIVE, TenantState.HELD))
    connection.execute(update(tenants).where(tenants.c.id == tenant_id, served).values(state=state))


def mark_restored(connection: Connection, restored: bool) -> None:
    """Holds or releases every tenant of a deployment that is not running."""
    present = select(tenants.c.id).where(tenants.c.state != TenantState.REMOVED)
    for tenant_id in connection.scalars(present).all():
        change_holds(connection, tenant_id, restored=restored)
