"""For your own tests: scripted decisions, and no server."""

from secondkey.testing.script import FakeSecondkey, Unscripted

__all__ = ["FakeSecondkey", "Unscripted"]
