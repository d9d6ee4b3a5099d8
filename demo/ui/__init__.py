"""The layout of the Gradio page."""
