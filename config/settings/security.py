from urllib.parse import urlsplit

from config import environment as env
from config.settings.product import (
    SECONDKEY_BASE_URL,
    SECONDKEY_HOME,
)

DEBUG = False
SECRET_KEY = env.secret_key(SECONDKEY_HOME)

_base = urlsplit(SECONDKEY_BASE_URL)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if _base.hostname:
    ALLOWED_HOSTS.append(f"[{_base.hostname}]" if ":" in _base.hostname else _base.hostname)
    CSRF_TRUSTED_ORIGINS = [SECONDKEY_BASE_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _base.scheme == "https"
SECURE_HSTS_SECONDS = 365 * 86400 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# Cookies ignore ports, so Django's usual names would collide with another project on localhost.
SESSION_COOKIE_NAME = "secondkey_session"

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        # The admin's theme is built on Alpine, which evaluates its own attributes. No inline script runs.
        "script-src": ["'self'", "'unsafe-eval'"],
        "style-src": ["'self'", "'unsafe-inline'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
        # Browsers apply this to the redirect to a company's sign-in too.
        "form-action": None if env.text("SECONDKEY_OIDC_ISSUER") else ["'self'"],
    }
}
