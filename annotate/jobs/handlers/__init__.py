"""One module per job type, with its spec and its handler. annotate.jobs.registry lists them."""
