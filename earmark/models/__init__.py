"""Model architectures. This package accesses neither the network nor the data directory."""
