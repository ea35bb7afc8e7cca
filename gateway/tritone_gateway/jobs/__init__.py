"""Recordings that are transcribed after their request has ended. Only `--jobs-dir` imports this."""

# Of the folder, the tables and the queue's workflows. docs/development.md says how to change it.
FORMAT = 1
