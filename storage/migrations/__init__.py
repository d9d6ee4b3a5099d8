"""Alembic environment for the database schema."""
