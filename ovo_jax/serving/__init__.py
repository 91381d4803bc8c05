"""The HTTP server and the spaCy component."""
