"""Bytes and open files in a decorated function's arguments, against the fake that users get."""

import asyncio
import io
from typing import BinaryIO

import pytest

from secondkey import AsyncClient, Client, Gate, UnusableEdit, transcripts
from secondkey.testing import FakeSecondkey
from tests.attachments.samples import PDF, PNG


@pytest.fixture
def fake():
    with FakeSecondkey() as fake:
        yield fake


@Gate().requires_approval
def post(picture: bytes, caption: str = ""):
    return picture, caption


def test_bytes_become_an_attachment_and_an_edit_beside_them_leaves_them_alone(fake):
    fake.edit(caption="Ours")

    assert post(PNG, "Mine") == (PNG, "Ours")

    [review] = fake.reviews
    [file] = review.attachments
    assert fake.content_of(file) == PNG
    assert review.arguments["picture"] == {"file": "picture", "size": len(PNG), "sha256": file.sha256}


def test_bytes_that_are_short_text_are_still_shown_as_text(fake):
    fake.edit(picture="edited")

    assert post(b"plain") == (b"edited", "")
    assert not fake.reviews[0].attachments


def test_a_file_that_changes_during_the_wait_runs_as_it_was_approved(fake, tmp_path):
    (path := tmp_path / "invoice.pdf").write_bytes(PDF)
    buffer = bytearray(PNG)

    def approve(record):
        path.write_bytes(b"swapped")
        buffer.clear()
        record.settle("approved")

    fake._script.append(("*", approve))

    @Gate().requires_approval
    def send(invoice: BinaryIO, extras: dict):
        return invoice.read(), invoice.name, extras["pictures"], extras["note"].read()

    with path.open("rb") as invoice:
        sent = send(invoice, {"pictures": [buffer], "note": io.StringIO("a\r\né")})

    assert sent == (PDF, str(path), [bytearray(PNG)], "a\r\né")
    names = [each.name for each in fake.reviews[0].attachments]
    assert names == ["invoice.pdf", "extras.pictures.0", "extras.note"]


def test_an_edit_of_what_stands_for_a_file_runs_nothing(fake):
    fake.edit(picture={"file": "picture", "size": 1, "sha256": "0" * 64})

    with pytest.raises(UnusableEdit, match="cannot be edited"):
        post(PNG)

    assert fake.reviews[0].state == "cancelled"


def test_both_clients_upload_and_download(fake, tmp_path):
    (path := tmp_path / "invoice.pdf").write_bytes(PDF)
    said = [{"role": "user", "text": "Pay it."}]
    fake.hold()

    async def round_trip():
        async with AsyncClient() as client:
            return await client.download(await client.upload(PNG, "a.png"))

    file = Client().upload(path)
    review = Client().propose("pay", {}, attachments=[file], transcript=said)

    assert (review.attachments, review.transcript) == ([file], said)
    assert (file.name, Client().download(file.id), asyncio.run(round_trip())) == ("invoice.pdf", PDF, PNG)


def test_a_long_conversation_is_cut_to_fit_and_keeps_its_end():
    conversation = [("human", "é" * 30_000)] * 100 + [("ai", [{"type": "tool_use"}]), ("ai", "Done \ud800")]

    messages = transcripts.last(500, conversation)

    assert len(messages) < 100
    assert messages[0]["text"].endswith("[10,000 more characters]")
    assert messages[-1] == {"role": "assistant", "text": "Done ?"}
