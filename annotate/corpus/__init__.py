"""Stored recordings, segments and drafts, their splits, and dataset export."""
