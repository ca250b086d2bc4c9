"""examples/chat_server.html in Chromium and Firefox, on a backend whose events each test sends one by one."""

import json
from pathlib import Path
from queue import SimpleQueue

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse

from tests.servers import browser, expect, page_of, playwright, serving, wait_until

pytestmark = pytest.mark.heavy

PAGE = Path(__file__).parents[2] / "examples" / "chat_server.html"


class Backend:
    def __init__(self):
        self.asked, self._events = [], SimpleQueue()
        self.app = FastAPI()
        self.app.get("/chat/")(lambda: FileResponse(PAGE))
        self.app.post("/chat/v1/chat/completions")(self._complete)

    async def _complete(self, request: Request):
        messages = (await request.json())["messages"]
        self.asked.append(messages)
        if messages[-1]["content"] == "Refuse":
            return JSONResponse({"error": {"message": "the context is full"}}, 400)
        return StreamingResponse(iter(self._events.get, None), media_type="text/event-stream")

    def send(self, finish_reason=None, **delta):
        self._events.put(f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish_reason}]})}\n\n")
        if finish_reason:
            self._events.put("data: [DONE]\n\n")
            self.hang_up()

    def hang_up(self):
        self._events.put(None)


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def launched_browser(request):
    with playwright() as driver, browser(driver, request.param) as launched:
        yield launched


@pytest.fixture
def backend():
    return Backend()


@pytest.fixture
def page(launched_browser, backend):
    with serving(backend.app) as client, page_of(launched_browser, viewport={"width": 390, "height": 600}) as page:
        page.goto(f"{client.base_url}/chat/")
        yield page
        backend.hang_up()


def say(page, text):
    page.fill("textarea", text)
    page.press("textarea", "Enter")


def history(page, backend):
    """The messages that the page sends with its next question."""
    expect(page.locator("button")).to_have_text("Send")
    count = len(backend.asked)
    say(page, "Refuse")
    wait_until(lambda: len(backend.asked) > count)
    return backend.asked[-1][:-1]


def test_enter_during_a_reply_keeps_both_the_reply_and_what_was_typed(page, backend):
    say(page, "One")
    backend.send(content="Hel")
    expect(page.locator(".content")).to_have_text("Hel")
    say(page, "Two")
    expect(page.get_by_role("status")).to_contain_text("Not sent yet")
    backend.send("stop", content="lo")
    expect(page.get_by_role("status")).to_be_empty()
    expect(page.locator(".assistant")).to_have_text("Hello")
    expect(page.locator("textarea")).to_have_value("Two")
    assert history(page, backend) == [{"role": "user", "content": "One"}, {"role": "assistant", "content": "Hello"}]


def test_line_breaks_are_kept_and_shown(page, backend):
    code = "def f():\n    return 1\n"
    height = page.locator("textarea").bounding_box()["height"]
    page.fill("textarea", code)
    page.press("textarea", "Shift+Enter")
    assert page.locator("textarea").bounding_box()["height"] > 2 * height
    page.press("textarea", "Enter")
    backend.send("stop", content="Fine")
    assert page.locator(".user").text_content() == f"{code}\n"
    assert history(page, backend)[0] == {"role": "user", "content": f"{code}\n"}


def test_a_message_that_is_stopped_before_its_first_token_is_neither_shown_nor_in_the_history(page, backend):
    page.fill("textarea", "One")
    page.dblclick("button")
    expect(page.get_by_role("status")).to_contain_text("back in the box")
    expect(page.locator("textarea")).to_have_value("One")
    assert page.locator("#log > *").count() == 0
    say(page, "Refuse")
    expect(page.locator(".error")).to_be_visible()
    assert [{"role": "user", "content": "Refuse"}] in backend.asked


def test_a_stopped_reply_says_so_and_stays_in_the_history(page, backend):
    say(page, "One")
    backend.send(content="Hel")
    expect(page.locator(".content")).to_have_text("Hel")
    page.click("button")
    expect(page.locator(".note")).to_have_text("You stopped the reply.")
    assert history(page, backend)[-1] == {"role": "assistant", "content": "Hel"}


def test_a_reply_that_is_cut_at_the_token_limit_says_so_in_view(page, backend):
    say(page, "One")
    backend.send("length", content="line\n" * 100)
    expect(page.locator(".note")).to_have_text("The reply was cut at the token limit.")
    expect(page.locator(".note")).to_be_in_viewport()


def test_an_error_is_in_view_and_the_question_can_be_sent_again(page, backend):
    say(page, "One")
    backend.send("stop", content="line\n" * 100)
    assert len(history(page, backend)) == 2
    expect(page.locator(".error")).to_have_text("the context is full")
    expect(page.locator(".error")).to_be_in_viewport()
    expect(page.locator("textarea")).to_have_value("Refuse")


def test_a_reply_that_breaks_off_is_not_shown_as_whole(page, backend):
    say(page, "One")
    backend.send(content="Hel")
    backend.hang_up()
    expect(page.locator(".note, .error")).to_have_text(["The reply was cut off.", "The connection was lost."])


def test_reasoning_and_tool_calls_are_shown_as_what_they_are(page, backend):
    markup = "<img src=x onerror='window.ran = true'>"
    calls = [
        {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": '{"a": 1}'}}
        for index, name in enumerate(["weather", markup])
    ]
    say(page, "One")
    backend.send(reasoning_content="Hm, ")
    backend.send(reasoning_content=markup)
    backend.send(content="One moment.")
    for index, call in enumerate(calls):
        backend.send(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": '{"a"'}}])
        backend.send(tool_calls=[{"index": index, "function": {"arguments": ": 1}"}}])
    backend.send("tool_calls")
    expect(page.locator(".call pre")).to_have_text(['{"a": 1}'] * 2)
    expect(page.locator(".call code")).to_have_text(["weather", markup])
    expect(page.locator(".reasoning p, .content")).to_have_text([f"Hm, {markup}", "One moment."])
    message = {"role": "assistant", "content": "One moment.", "reasoning_content": f"Hm, {markup}", "tool_calls": calls}
    assert history(page, backend)[-1] == message
    assert page.locator("img").count() == 0
