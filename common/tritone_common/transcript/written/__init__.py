"""How a call's text is written once it has been masked: written forms, and replacements."""
