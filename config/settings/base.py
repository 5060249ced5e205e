from pathlib import Path

from config import environment as env
from config.settings.product import (
    SECONDKEY_HOME,
    SECONDKEY_MAX_BODY_BYTES,
    SECONDKEY_WEB_THREADS,
)

INSTALLED_APPS = [
    "config",  # First, so that its commands replace Django's.
    "django.contrib.auth",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    *(["allauth.socialaccount.providers.openid_connect"] if env.text("SECONDKEY_OIDC_ISSUER") else []),
    "operations",
    "slack_app",
    "gateway",
    "insights",
    "observations",
    "marketplace",
    "workflows",
    "reviews",
    "attachments",
    "calls",
    "tools",
    "notifications",
    "accounts",
    "audit",
    "core",
    "unfold.apps.BasicAppConfig",
    "config.site_app.SiteConfig",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "guardian",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "operations.middleware.observe",
    "django.middleware.security.SecurityMiddleware",
    "config.middleware.free_large_payloads",
    "config.middleware.api_first",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "axes.middleware.AxesMiddleware",
    "accounts.sign_in.second_factor.require",
    "accounts.sign_in.unsent.keep",
    "accounts.auditors.read_only",
]

ROOT_URLCONF = "config.urls"
DATABASES = {"default": env.database(SECONDKEY_HOME, connections=SECONDKEY_WEB_THREADS + 2)}
# Shared by all processes, for the limits on guessing a second factor.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "cache"}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

# URL encoding can turn each byte of an edited payload into three.
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * SECONDKEY_MAX_BODY_BYTES

# The wheel carries the templates inside this package; a checkout has them beside it.
_here = Path(__file__).parents[1]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_here / "templates" if (_here / "templates").is_dir() else _here.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # Files are served from their packages, so there is no collectstatic step.
