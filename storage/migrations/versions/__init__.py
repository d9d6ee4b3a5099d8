"""Schema migrations, applied in numeric order."""
