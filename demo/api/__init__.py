"""The public endpoints, and the RPC handlers that the page calls. They only translate to `annotate`."""
