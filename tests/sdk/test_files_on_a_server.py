import httpx

from secondkey import Client
from tests.attachments.samples import PNG

LIMIT = 20 * 1024 * 1024


def test_the_function_gets_the_bytes_that_the_reviewer_could_download(scene):
    def post(picture: bytes, caption: str):
        return picture == PNG, caption

    call = scene.start(post, PNG, "Mine")
    review = scene.review()
    shown = review["arguments"]

    assert Client(scene.site.url, scene.rita.key).download(review["attachments"][0]["id"]) == PNG
    scene.rita.approve(review, arguments=shown | {"picture": shown["picture"] | {"size": 1}}).expect(400)
    scene.rita.approve(review, arguments=shown | {"caption": "Ours"}).expect(200)
    assert call.result() == (True, "Ours")


def test_a_file_at_the_limit_is_taken_and_a_larger_one_is_not(shared_site):
    key = shared_site["support-bot"].key
    client, content = Client(shared_site.url, key), PNG.ljust(LIMIT, b"\1")

    assert client.download(client.upload(content)) == content
    url, headers = f"{shared_site.url}/api/v1/attachments?name=a", {"Authorization": f"Bearer {key}"}
    for body in (content + b"!", iter([content, b"!"])):
        refusal = httpx.post(url, content=body, headers=headers)
        assert (refusal.status_code, "SECONDKEY_MAX_ATTACHMENT_BYTES" in refusal.text) == (413, True)
