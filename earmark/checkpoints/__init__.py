"""Model names, checkpoint metadata, and transfers to and from the Hugging Face Hub."""
