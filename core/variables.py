"""`env:NAME` in place of a value. It is read where the call is made, so the database never holds it."""

import os

from core.outbound import Refused

ENV_PREFIX = "env:"


def resolve(setting: str) -> str:
    if not setting.startswith(ENV_PREFIX):
        return setting
    name = setting.removeprefix(ENV_PREFIX)
    if not (value := os.environ.get(name, "").strip()):
        raise Refused(f"The environment variable {name} is not set.")
    return value
