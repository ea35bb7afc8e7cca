"""The web page: its source in `static/`, and what the gateway does for it."""
