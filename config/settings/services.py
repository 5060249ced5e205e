from config import broker
from config import environment as env
from config.settings.product import (
    SECONDKEY_BROKER_URL,
)

# Mail

vars().update(env.email())
DEFAULT_FROM_EMAIL = env.text("EMAIL_FROM", "Secondkey <secondkey@localhost>")
EMAIL_TIMEOUT = 40  # For one whole message. With the time to connect, it must fit a delivery's lease.


# Celery

CELERY_BROKER_URL, CELERY_BROKER_USE_SSL = broker.split_tls(SECONDKEY_BROKER_URL or "memory://localhost")
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "memo": {"polling_interval": 0.25},  # Only beat's tasks come this way.
    "redi": {"socket_timeout": 5, "socket_connect_timeout": 5},
    "amqp": {"write_timeout": 5},
}[CELERY_BROKER_URL[:4]]
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_DEFAULT_QUEUE = env.text("SECONDKEY_QUEUE", "secondkey")
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # With a limit, the thread pool stalls between acknowledgements.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # In memory: there is no schedule worth keeping.
CELERY_BEAT_SCHEDULE = {"sweep": {"task": "secondkey.sweep", "schedule": 1.0, "options": {"expires": 60}}}


# Logs

_format = env.choice("SECONDKEY_LOG_FORMAT", ["json", "text"], "json" if SECONDKEY_BROKER_URL else "text")
_level = env.choice(
    "SECONDKEY_LOG_LEVEL", ["info", "warning", "error"], "info" if _format == "json" else "warning"
)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {"()": "operations.logs.JSONFormatter"},
        "text": {"()": "operations.logs.TextFormatter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _format}},
    "root": {"handlers": ["stderr"], "level": "ERROR" if _level == "error" else "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "axes": {
            "level": "ERROR"
        },  # It would log what was typed as a username, which is at times a password.
        "gateway.endpoint": {"level": _level.upper()},
        "operations.middleware": {"level": _level.upper()},
    },
}
