"""The training loop, and the parts that every model family shares."""
