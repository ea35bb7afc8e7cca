"""The gateway's side of the web page, whose own source is in `web/`."""
