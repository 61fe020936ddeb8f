"""Pauses a tenant's own activity while it is being imported from a YAWL engine."""

from sqlalchemy import Connection, update

from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.tables import tenants
from marina.store.tenants import TenantState, change_settings


def set_held(connection: Connection, tenant_id: int, held: bool, actor: str) -> None:
    """Holds an active tenant or releases a held one, with an audit entry. Call `revise` first."""
    old, new = TenantState.ACTIVE, TenantState.HELD
    if not held:
        old, new = new, old
    this = update(tenants).where(tenants.c.id == tenant_id, tenants.c.state == old)
    if name := connection.scalar(this.values(state=new).returning(tenants.c.name)):
        change_settings(connection, tenant_id, held=held)
        action = "tenant.hold" if held else "tenant.release"
        record_audit_entry(connection, AuditEntry(actor, action, f"tenant/{name}"))
