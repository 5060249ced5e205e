"""What each web process loads. With `--workers`, these are new interpreters."""

from secondkey_server import imports

imports.keep_apart()

from config.asgi import application  # noqa: E402

__all__ = ["application"]
