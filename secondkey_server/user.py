"""The parent of a user's modules that share a name with a package of the server. See `imports.py`."""

__path__: list[str] = []
