"""Environment variables as settings, with errors that name the variable."""

import os
import secrets
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

from core import durations

DEFAULT_HOME = platformdirs.user_data_path("secondkey", appauthor=False)


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def number(name: str, default: int) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < 1:
        raise ImproperlyConfigured(f'{name} must be a whole number above 0, not "{value}".')
    return int(value)


def required(name: str) -> str:
    if not (value := text(name)):
        raise ImproperlyConfigured(f"{name} must be set.")
    return value


def choice(name: str, choices: list[str], default: str) -> str:
    if (value := text(name, default).lower()) not in choices:
        raise ImproperlyConfigured(f'{name} must be one of {", ".join(choices)}, not "{value}".')
    return value


def pairs(name: str) -> list[tuple[str, str]]:
    """Such as "Finance Team=finance; CN=Ops,DC=corp=security". The last = of each divides it."""
    found = [entry.rpartition("=")[::2] for entry in text(name).split(";") if entry.strip()]
    if not all(left.strip() and right.strip() for left, right in found):
        raise ImproperlyConfigured(f'{name} must look like "Finance Team=finance; Security=security".')
    return [(left.strip(), right.strip()) for left, right in found]


def flag(name: str, *, default: bool = False) -> bool:
    value = text(name, str(default)).lower()
    if value not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ImproperlyConfigured(f'{name} must be true or false, not "{value}".')
    return value in ("true", "yes", "on", "1")


def need_extra(extra: str, module: str, *, by: str) -> None:
    try:
        import_module(module)
    except ImportError:
        raise ImproperlyConfigured(f'{by} needs an extra. Install the server with "[{extra}]".') from None


def duration(name: str, default: str) -> timedelta:
    try:
        return durations.parse(text(name, default))
    except ValueError as error:
        raise ImproperlyConfigured(f"{name}: {error}") from None


def url(name: str, schemes: list[str], default: str = "") -> str:
    value = text(name, default)
    try:
        parts = urlsplit(value)
        _ = parts.port
    except ValueError:
        raise ImproperlyConfigured(f"{name} is not a URL. Percent-encode signs in a password.") from None
    if value and parts.scheme not in schemes:
        raise ImproperlyConfigured(f"{name} must start with one of: {', '.join(f'{s}://' for s in schemes)}")
    return value


def base_url() -> str:
    value = url("SECONDKEY_BASE_URL", ["https", "http"]).rstrip("/")
    if value and (urlsplit(value).path or not urlsplit(value).hostname):
        raise ImproperlyConfigured("SECONDKEY_BASE_URL needs a host and no path: https://keys.example.com")
    return value


def proxy_url() -> str:
    value = url("SECONDKEY_OUTBOUND_PROXY", ["http"])
    if value and not urlsplit(value).hostname:
        raise ImproperlyConfigured("SECONDKEY_OUTBOUND_PROXY needs a host: http://proxy.example.com:3128")
    return value


def home() -> Path:
    folder = Path(text("SECONDKEY_HOME", str(DEFAULT_HOME))).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use {folder} as SECONDKEY_HOME: {error.strerror}.") from None
    return folder


def secret_key(folder: Path) -> str:
    if given := text("SECONDKEY_SECRET_KEY"):
        return given
    file = folder / "secret-key"
    with FileLock(folder / "secret-key.lock"):
        if not file.exists() or not file.read_text():
            file.touch(mode=0o600)
            file.write_text(secrets.token_urlsafe(50))
        return file.read_text().strip()


def database(folder: Path, *, connections: int) -> dict[str, Any]:
    given = url("DATABASE_URL", ["postgres", "postgresql", "sqlite"])
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "secondkey.sqlite3"}
    config: dict[str, Any] = environ.Env.db_url_config(given) if given else sqlite
    if config["ENGINE"] == sqlite["ENGINE"]:
        # SQLite has no row locks. IMMEDIATE makes writers queue at BEGIN instead of failing midway.
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": pragmas}
        return config | {"OPTIONS": options, "CONN_MAX_AGE": None}
    # By default the pool doubles its pause between attempts, and can reconnect a minute after an outage ends.
    pool = {"min_size": 1, "max_size": connections, "num_workers": 1, "timeout": 10, "reconnect_timeout": 3}
    # Without keepalives, a firewall can drop the pool's idle connections without a word.
    options = {"pool": pool, "connect_timeout": 5, "keepalives_idle": 60, **config.get("OPTIONS", {})}
    options.pop("isolation_level", None)  # The locks rely on READ COMMITTED.
    return config | {"ENGINE": "core.db.postgresql", "OPTIONS": options}


def email() -> dict[str, Any]:
    if given := url("EMAIL_URL", ["smtp", "smtp+tls", "smtp+ssl"]):
        config = environ.Env.email_url_config(given)
        usual_port = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}[urlsplit(given).scheme]
        port = config["EMAIL_PORT"] or usual_port
        return config | {"EMAIL_BACKEND": "notifications.smtp.EmailBackend", "EMAIL_PORT": port}
    return {"EMAIL_BACKEND": "notifications.mailfiles.EmailBackend"}
