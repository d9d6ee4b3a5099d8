"""The comparison on test, and the files that describe a finished run."""
