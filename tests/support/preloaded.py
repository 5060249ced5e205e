"""For the fork server alone: libraries that every `secondkey` process imports, and that need no settings."""

import gc
import os
from importlib import import_module

from django.conf import settings

LIBRARIES = """
    a2wsgi uvicorn uvicorn.protocols.http.auto psycopg psycopg_pool redis environ unittest
    celery.app.base celery.app.amqp celery.apps.worker celery.apps.beat celery.worker.consumer
    celery.fixups.django kombu.transport.redis kombu.transport.memory ahocorasick_rs
    markdown_it yaml regex filelock requests_hardened cel_expr_python.cel sqlparse standardwebhooks
    django.contrib.admin django.contrib.postgres.fields django.core.handlers.wsgi django.core.mail
    django.db.backends.sqlite3.base django.db.migrations.executor django.test django.views.generic
"""

os.environ.pop("DJANGO_SETTINGS_MODULE", None)
for name in LIBRARIES.split():
    import_module(name)
assert not settings.configured
gc.freeze()
