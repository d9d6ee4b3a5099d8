"""Training runs that execute as Hugging Face Jobs."""
