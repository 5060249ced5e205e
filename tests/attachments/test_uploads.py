import hashlib
import random
from base64 import b64encode

import pytest
from django.test import Client

from attachments.models import Attachment, Chunk
from tests.attachments.samples import PAGE, PDF, PNG, download, send, upload
from tests.support import cast


@pytest.mark.parametrize("size", [0, 1, 65_536, 200_001])
def test_an_upload_comes_back_byte_for_byte_to_its_uploader_alone(agent, owner, administrator, size):
    content = random.Random(size).randbytes(size)

    file = upload(agent, content, "data.bin", "application/x-www-form-urlencoded")

    assert file.keys() == {"id", "name", "media_type", "size", "sha256"}
    assert (file["size"], file["sha256"]) == (size, hashlib.sha256(content).hexdigest())
    assert download(agent, file).content == content
    assert {download(each, file).status_code for each in (cast.agent("other"), owner, administrator)} == {404}
    assert Client().get(f"/attachments/{file['id']}/").status_code == 302


@pytest.mark.parametrize(
    ("content", "media_type", "is_shown"),
    [
        (PNG, "image/png", True),
        (PNG + PAGE, "image/png", True),
        (PDF, "application/pdf", True),
        (PAGE, "text/plain", False),
        (b'<svg xmlns="http://www.w3.org/2000/svg"><script/></svg>', "text/plain", False),
        (b"BMW,3\nGIF,4\n", "text/plain", False),
        (b"\xfe\x01\x00", "application/octet-stream", False),
    ],
)
def test_content_decides_the_type_and_only_images_and_pdfs_are_shown(reviewer, content, media_type, is_shown):
    file = upload(reviewer, content, "x.png", "text/html")

    in_page = reviewer.browser.get(f"/attachments/{file['id']}/")

    assert file["media_type"] == media_type
    assert in_page["Content-Disposition"].startswith("inline" if is_shown else "attachment")
    for reply in (in_page, download(reviewer, file)):
        assert reply["Content-Type"] == (media_type if is_shown else "application/octet-stream")
        assert reply["X-Content-Type-Options"] == "nosniff"
        assert reply["Content-Security-Policy"].startswith(("sandbox;", "script-src 'none';"))


@pytest.mark.parametrize(
    "name", ['a"b\r\nSet-Cookie: c', "a.pdf\n", "../../x", "invoice\u202efdp.exe", "счёт"]
)
def test_an_odd_name_stays_text(agent, name):
    file = upload(agent, name=name)

    header = download(agent, file)["Content-Disposition"]

    assert file["name"] == name
    assert header.isprintable()
    assert not any(each in header for each in ("/", "%E2%80%AE"))


def test_a_bad_upload_is_refused_with_its_cause(agent, settings):
    settings.SECONDKEY_MAX_ATTACHMENT_BYTES = 10

    assert "SECONDKEY_MAX_ATTACHMENT_BYTES" in send(agent, b"x" * 11).expect(413)["detail"]
    assert "name" in agent.request("POST", "attachments", b"x").expect(400)["detail"]
    assert all("can read" in send(agent, b"x", name).expect(400)["detail"] for name in ("  ", "\u200b"))
    assert "255" in send(agent, b"x", "n" * 256).expect(400)["detail"]
    assert "--data-binary" in send(agent, b"x", "n", "multipart/form-data; boundary=b").expect(400)["detail"]
    assert not Attachment.objects.exists()


def test_uploads_that_nothing_names_are_limited_and_go_after_a_day(
    agent, clock, background, settings, monkeypatch
):
    settings.SECONDKEY_MAX_ATTACHMENT_BYTES = len(PNG)
    monkeypatch.setattr("attachments.services.UNNAMED_FILES", 1)
    file = upload(agent)
    assert send(agent).expect(429)["code"] == "too_many_uploads"

    clock.advance(hours=23)
    background()
    assert download(agent, file).status_code == 200
    clock.advance(hours=2)
    background()

    assert download(agent, file).status_code == 404
    assert not Chunk.objects.exists()
    upload(agent)


def test_a_data_image_is_drawn_only_if_it_is_one(agent, reviewer):
    real, false = (f"data:image/png;base64,{b64encode(each).decode()}" for each in (PNG, PAGE))
    drawing = f"data:image/svg+xml;base64,{b64encode(b'<svg/>').decode()}"
    review = agent.propose("post", {"a": real, "b": false, "c": drawing, "d": real + '" onload="x'})

    page = reviewer.browser.get(review["url"]).text

    assert page.count('<img src="data:') == 1
    assert f'<img src="{real}"' in page
