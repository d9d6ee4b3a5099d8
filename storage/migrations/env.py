"""Alembic's entry point. `storage.schema` passes it an open connection."""

from alembic import context

from storage.tables import TRIGRAM_INDEX, Base


def is_declared_name(name: str | None, object_type: str, _parent_names: object) -> bool:
    """Return False for the FTS5 tables, which autogenerate would otherwise drop as undeclared."""
    return object_type != "table" or not str(name).startswith(TRIGRAM_INDEX.name)


context.configure(
    context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
    include_name=is_declared_name,
)
context.run_migrations()
