"""The product's settings, kept away from the developer's own data and environment."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("SECONDKEY_", "EMAIL_")) or name in ("DATABASE_URL", "BROKER_URL"):
        del os.environ[name]
os.environ["SECONDKEY_HOME"] = tempfile.mkdtemp(prefix="secondkey-tests-")
atexit.register(shutil.rmtree, os.environ["SECONDKEY_HOME"], ignore_errors=True)
os.environ["SECONDKEY_SLACK_API_URL"] = "http://127.0.0.1:1/"  # No test may reach Slack itself.
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")

from config import memory  # noqa: E402
from config.settings import *  # noqa: E402, F403

memory.collect_less_often()

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Otherwise every test client scans the static files.
