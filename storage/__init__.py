"""Persistence: the SQLite database, audio and glossary files, backups and bucket replication."""
