"""Runs migrations on the connection that `marina.store.migrate` hands over."""

from alembic import context

from marina.store.migrate import all_tables

context.configure(connection=context.config.attributes["connection"], target_metadata=all_tables())
context.run_migrations()
