"""Lists what programs can name without a server. `names.json` is this list for aa6cfe3."""

import inspect

import tritone_client
from tritone.cli import main


def flags():
    """Each command's, with their variables."""
    return {
        name: [
            word
            for each in main.get_command(None, name).params
            for word in (*each.opts, *each.secondary_opts, each.envvar or "")
            if word.startswith(("-", "TRITONE_"))
        ]
        for name in main.list_commands(None)
    }


def client_names():
    """Each with its members, and the parameters of what can be called."""
    return {name: _within(getattr(tritone_client, name)) for name in tritone_client.__all__}


def _within(thing):
    if inspect.isfunction(thing):
        return list(inspect.signature(thing).parameters)
    if not inspect.isclass(thing):
        return []
    is_made_by_callers = not thing.__name__.endswith("Stream")
    names = list(inspect.signature(thing).parameters) if is_made_by_callers else []
    for name, member in vars(thing).items():
        if not name.startswith("_") and name not in names:
            names += [name, *(f"{name}.{each}" for each in _within(member) if each != "self")]
    return names
