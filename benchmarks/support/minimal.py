"""A DRF view that checks a key and inserts two rows, on the same stack: minimal.py DATABASE_URL PORT."""

import hashlib
import sys

import django
import environ
import uvicorn
from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models, transaction
from django.urls import path

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": environ.Env.db_url_config(sys.argv[1]) | {"OPTIONS": {"pool": {"max_size": 8}}}},
    REST_FRAMEWORK={"DEFAULT_AUTHENTICATION_CLASSES": [], "UNAUTHENTICATED_USER": None},
)
django.setup()

from rest_framework.decorators import api_view  # noqa: E402
from rest_framework.response import Response  # noqa: E402


class Row(models.Model):
    digest = models.CharField(max_length=64, db_index=True)
    data = models.JSONField(default=dict)

    class Meta:
        app_label = "minimal"

    def __str__(self):
        return self.digest


@api_view(["POST"])
def create(request):
    key = Row.objects.get(digest=hashlib.sha256(request.headers["Authorization"].encode()).hexdigest())
    with transaction.atomic():
        row = Row.objects.create(data=request.data)
        Row.objects.create(data={"row": row.pk, "by": key.pk})
    return Response({"id": row.pk}, 201)


urlpatterns = [path("api/v1/reviews", create)]

with connection.schema_editor() as editor:
    editor.create_model(Row)
Row.objects.create(digest=hashlib.sha256(b"Bearer key").hexdigest())
uvicorn.run(WSGIMiddleware(get_wsgi_application(), workers=6), port=int(sys.argv[2]), log_level="error")
