"""File, progress and console helpers that do not depend on speech."""
