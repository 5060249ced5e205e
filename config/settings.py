"""Every setting that an operator may change comes from the environment; see docs/configuration.md."""

from pathlib import Path
from urllib.parse import urlsplit

from config import environment as env

# Secondkey

SECONDKEY_HOME = env.home()
SECONDKEY_BASE_URL = env.base_url()
SECONDKEY_BROKER_URL = env.url("BROKER_URL", ["redis", "rediss", "amqp", "amqps"])

SECONDKEY_REVIEW_TIMEOUT = env.duration("SECONDKEY_REVIEW_TIMEOUT", "24h")
SECONDKEY_CLAIM_WINDOW = env.duration("SECONDKEY_CLAIM_WINDOW", "3d")
SECONDKEY_OUTCOME_WINDOW = env.duration("SECONDKEY_OUTCOME_WINDOW", "15m")

SECONDKEY_SUBMISSION_TIMEOUT = env.duration("SECONDKEY_SUBMISSION_TIMEOUT", "30d")
SECONDKEY_SIGN_UP = env.flag("SECONDKEY_SIGN_UP")
SECONDKEY_PRIVATE_CATALOGUE = env.flag("SECONDKEY_PRIVATE_CATALOGUE")
SECONDKEY_MAX_BODY_BYTES = env.number("SECONDKEY_MAX_BODY_BYTES", 4 * 1024 * 1024)
SECONDKEY_MAX_JSON_DEPTH = env.number("SECONDKEY_MAX_JSON_DEPTH", 64)
SECONDKEY_MAX_REASON_CHARS = env.number("SECONDKEY_MAX_REASON_CHARS", 10_000)
SECONDKEY_MAX_PENDING_REVIEWS = env.number("SECONDKEY_MAX_PENDING_REVIEWS", 10_000)
SECONDKEY_MAX_PENDING_SUBMISSIONS = env.number("SECONDKEY_MAX_PENDING_SUBMISSIONS", 200)
SECONDKEY_MAX_BATCH = env.number("SECONDKEY_MAX_BATCH", 200)
SECONDKEY_MAX_STEPS = env.number("SECONDKEY_MAX_STEPS", 500)
SECONDKEY_MAX_SQL_ROWS = env.number("SECONDKEY_MAX_SQL_ROWS", 1000)

SECONDKEY_OUTBOUND_ALLOW = env.text("SECONDKEY_OUTBOUND_ALLOW").lower().replace(",", " ").split()

SECONDKEY_STEP_THREADS = env.number("SECONDKEY_STEP_THREADS", 8)
SECONDKEY_WEB_THREADS = env.number("SECONDKEY_WEB_THREADS", 6)

# Django

INSTALLED_APPS = [
    "django.contrib.auth",
    "config",
    "insights",
    "marketplace",
    "workflows",
    "reviews",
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
    "guardian",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

ROOT_URLCONF = "config.urls"
DATABASES = {"default": env.database(SECONDKEY_HOME, connections=SECONDKEY_WEB_THREADS + 2)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

# A form spells each byte of an edited payload with up to three.
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * SECONDKEY_MAX_BODY_BYTES

# The wheel carries the templates inside this package; a checkout has them beside it.
_here = Path(__file__).parent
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

# Security

DEBUG = False
SECRET_KEY = env.secret_key(SECONDKEY_HOME)

_base = urlsplit(SECONDKEY_BASE_URL)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if _base.hostname:
    ALLOWED_HOSTS.append(f"[{_base.hostname}]" if ":" in _base.hostname else _base.hostname)
    CSRF_TRUSTED_ORIGINS = [SECONDKEY_BASE_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _base.scheme == "https"

# Cookies ignore ports, so Django's usual names would collide with another project on localhost.
SESSION_COOKIE_NAME = "secondkey_session"

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = [
    "django.contrib.auth.backends.ModelBackend",
    "guardian.backends.ObjectPermissionBackend",
]
ANONYMOUS_USER_NAME = None  # Or django-guardian would create a person of that name.
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]

# Mail

vars().update(env.email())
DEFAULT_FROM_EMAIL = env.text("EMAIL_FROM", "Secondkey <secondkey@localhost>")
EMAIL_TIMEOUT = 10

# Celery

CELERY_BROKER_URL = SECONDKEY_BROKER_URL or "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS = (
    {"socket_timeout": 5, "socket_connect_timeout": 5} if SECONDKEY_BROKER_URL else {"polling_interval": 0.05}
)
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_DEFAULT_QUEUE = "secondkey"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # With a limit, the thread pool stalls between acknowledgements.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # In memory: there is no schedule worth keeping.
CELERY_BEAT_SCHEDULE = {"sweep": {"task": "secondkey.sweep", "schedule": 1.0}}

# API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["accounts.authentication.KeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["core.api.formats.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["core.api.formats.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "core.api.formats.AssumeJSON",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "core.api.paging.NewestFirst",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "core.api.schema.Schema",
    "EXCEPTION_HANDLER": "core.api.problems.handle",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Secondkey",
    "DESCRIPTION": "An agent proposes an action, a person decides, and the agent claims and runs it once.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "PREPROCESSING_HOOKS": ["core.api.schema.without_trailing_slashes"],
    "POSTPROCESSING_HOOKS": [],
}

# Admin theme

UNFOLD = {
    "SITE_TITLE": "Secondkey",
    "SITE_HEADER": "Secondkey",
    "SITE_SYMBOL": "key",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}core/icon.svg"}],
    "STYLES": [f"{STATIC_URL}core/secondkey.css"],
    "SCRIPTS": [f"{STATIC_URL}core/secondkey.js"],
    "SHOW_HISTORY": False,
    "SHOW_VIEW_ON_SITE": False,
    "LOGIN": {"form": "accounts.forms.SignInForm"},
    "SIDEBAR": {"navigation": "config.navigation.sidebar"},
    "ACCOUNT": {"navigation": "config.navigation.account"},
    "COLORS": {
        "primary": {
            "50": "#eff6ff",
            "100": "#dbeafe",
            "200": "#bfdbfe",
            "300": "#93c5fd",
            "400": "#60a5fa",
            "500": "#3b82f6",
            "600": "#2563eb",
            "700": "#1d4ed8",
            "800": "#1e40af",
            "900": "#1e3a8a",
            "950": "#172554",
        },
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
    },
}
