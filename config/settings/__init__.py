"""Every setting that an operator may change comes from the environment; see docs/configuration.md."""

# ruff: noqa: F403
from config.settings.api import *
from config.settings.base import *
from config.settings.product import *
from config.settings.security import *
from config.settings.services import *
from config.settings.sign_in import *
from config.settings.slack import *
from config.settings.theme import *
