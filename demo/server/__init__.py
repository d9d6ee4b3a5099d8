"""The web server: launch options, shared state, request limits and Gradio compatibility."""
