"""User interfaces: the Gradio page with its JS and CSS, the HTTP API, and the command line."""
