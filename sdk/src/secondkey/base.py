"""The base of the SDK's exceptions. It stands alone so that `review` and `run` can define their own."""


class SecondkeyError(Exception):
    """When a gated call raises one of these, this process did not run the action."""
