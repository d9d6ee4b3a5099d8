"""The loop's rules: intake, the review queue, and datasets."""
