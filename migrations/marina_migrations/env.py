"""Runs migrations on the connection that `marina.store.migrate` hands over."""

from alembic import context

from marina.store.migrate import all_tables

given = context.config.attributes
context.configure(
    connection=given["connection"],
    target_metadata=all_tables(),
    on_version_apply=given.get("on_step"),
)
context.run_migrations()
