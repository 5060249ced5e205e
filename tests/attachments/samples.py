from base64 import b64decode
from urllib.parse import urlencode

from django.test import Client

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n%%EOF\n"
PAGE = b"<!doctype html><script>document.title = 'ran'</script>"


def send(caller, content=PNG, name="photo.png", content_type="application/octet-stream"):
    return caller.request("POST", f"attachments?{urlencode({'name': name})}", content, content_type)


def upload(caller, *args, **kwargs):
    return send(caller, *args, **kwargs).expect(201)


def download(caller, file):
    return Client().get(
        f"/api/v1/attachments/{file['id']}", headers={"Authorization": f"Bearer {caller.key}"}
    )
