"""The playground in headless Chromium, mounted under a prefix and behind a key."""

import pytest
from fastapi import FastAPI

from streamtok.server import create_app
from tests.servers import browser_page, serving
from tests.support import load, reference

pytestmark = pytest.mark.heavy
expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def page():
    outer = FastAPI()
    outer.mount("/tok", create_app(load("qwen2"), workers=1, api_key="secret"))
    expect.set_options(timeout=30_000)
    with serving(outer) as client, browser_page() as page:
        home, requested = str(client.base_url.join("/tok/")), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(home)
        page.fill("#key", "secret")
        page.click("#unlock button")
        expect(page.locator("#unlock")).to_be_hidden()
        page.fill("#speed", "200")
        yield page
    assert all(url.startswith(home) for url in requested)


def replay(page, text, stop=""):
    page.fill("#text", text)
    page.fill("#stop", stop)
    page.click("#replay")
    expect(page.locator("#replay")).to_have_text("Replay")
    return page.text_content("#streamed"), page.text_content("#naive")


def test_typing_shows_tokens_and_counts(page):
    page.fill("#text", "Hello 根")
    expect(page.locator("#tokens .token")).to_have_text(["Hello", "20 E6 A0", "B9"])
    expect(page.locator("dd")).to_have_text(["3", "7", "9", "3.00"])
    page.check("#show-ids")
    expect(page.locator("#tokens .token")).to_have_text(["9707", "51461", "117"])
    page.uncheck("#show-ids")


def test_the_stream_is_whole_where_naive_decoding_breaks(page):
    assert replay(page, "Hello 根") == ("Hello 根", "Hello \ufffd\ufffd")
    assert page.text_content("#naive-verdict") == "2 replacement characters"


def test_a_stop_ends_the_replay(page):
    assert replay(page, "in Paris, and on and on", stop="Pari")[0] == "in "


def test_markup_stays_text(page):
    text = '<script>window.ran = true</script><img src="x" onerror="window.ran = true"> &amp;'
    assert replay(page, text) == (text, text)
    assert page.text_content("#tokens") == text
    assert page.locator("#tokens .token").count() == len(reference("qwen2").encode(text))
    assert page.locator("main script, main img").count() == 0
    assert page.evaluate("window.ran") is None
