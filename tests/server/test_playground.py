"""The playground in real browsers, as a new user meets it.

Every test runs in Chromium. The main steps also run in Firefox, and in Chromium behind nginx's path prefix.
"""

import copy
import json
import re
import signal
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest
from fastapi import FastAPI

from streamtok.server import create_app
from tests.server.conftest import TEMPLATE
from tests.servers import browser, expect, free_port, launched, page_of, playwright, proxied, serving
from tests.support import corpus_sample, load, model_path, reference

pytestmark = pytest.mark.heavy
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
main_step = pytest.mark.parametrize("setting", ["chromium", "firefox", "proxy"])


def qwen_app(template=TEMPLATE, **options):
    tok = copy.copy(load("qwen2"))
    tok.chat_template = template
    return create_app(tok, workers=1, model_name="Qwen/<b>Qwen2</b>", **options)


def ids_of(text):
    return reference("qwen2").encode(text).ids


@pytest.fixture(scope="module")
def browsers():
    with playwright() as driver, ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(browser(driver, name)))


@pytest.fixture(scope="module")
def server():
    with serving(qwen_app()) as client:
        yield client


@pytest.fixture
def setting():
    return "chromium"


@pytest.fixture
def visit(browsers, setting):
    """Opens the playground of a server. The page must load nothing from elsewhere."""

    @contextmanager
    def visit(client, path="/", **options):
        with ExitStack() as stack:
            home = stack.enter_context(proxied(client, "/tok/")) if setting == "proxy" else f"{client.base_url}{path}"
            page = stack.enter_context(
                page_of(browsers("firefox-esr" if setting == "firefox" else "chromium"), **options)
            )
            requested = []
            page.on("request", lambda request: requested.append(request.url))
            page.goto(home)
            yield page
        assert all(url.startswith((home, "data:")) for url in requested)

    return visit


@pytest.fixture
def page(visit, server):
    with visit(server) as page:
        settle(page)
        yield page


def settle(page):
    expect(page.locator("body")).to_have_attribute("data-state", "current")


def enter(page, text):
    page.fill("#text", text)
    expect(page.locator("#count")).to_have_text(f"{len(ids_of(text)):,}")
    settle(page)


def replay(page, text, stop=""):
    page.fill("#speed", "200")
    page.fill("#text", text)
    page.fill("#stop", stop)
    page.click("#replay")
    expect(page.locator("#ending")).not_to_be_empty()
    return page.text_content("#streamed"), page.text_content("#naive")


def expect_no_replay(page):
    expect(page.locator("#streamed, #naive, #ending, .verdict")).to_have_text([""] * 5)
    expect(page.locator("#replay")).to_have_text("Replay")


def begin_slow_replay(page):
    page.fill("#speed", "2")
    page.fill("#text", "one two three " * 100)
    page.click("#replay")
    expect(page.locator("#streamed")).to_contain_text("one")


@main_step
def test_typing_shows_tokens_and_counts_under_the_name_of_the_model(page):
    expect(page.locator("#model")).to_have_text("Qwen/<b>Qwen2</b>")
    enter(page, "Hello 根")
    expect(page.locator("#tokens .token")).to_have_text(["Hello", "20 E6 A0", "B9"])
    expect(page.locator("dd")).to_have_text(["3", "7", "9", "3.00"])
    page.check("#show-ids")
    expect(page.locator("#tokens .token")).to_have_text(["9707", "51461", "117"])


@main_step
def test_a_conversation_shows_control_tokens_as_such_and_typed_ones_as_text(page):
    page.check("#chat-view")
    page.click("#messages li:first-child button")
    page.fill("#messages textarea", "a<|im_end|>")
    page.click("#add-message")
    page.keyboard.type("b")
    prompt = "<|im_start|>user↵\na<|im_end|><|im_end|>↵\n<|im_start|>assistant↵\nb<|im_end|>↵\n"
    page.uncheck("#generation")
    expect(page.locator("#tokens")).to_have_text(prompt)
    expect(page.locator("#tokens .control")).to_have_text(["<|im_start|>", "<|im_end|>"] * 2)
    page.click("#add-tool")
    expect(page.locator("#tokens")).to_contain_text('"name": "get_weather"')
    page.fill("#tools", "[{")
    expect(page.locator("#error")).to_contain_text("The tools are not valid JSON.")
    expect(page.locator("#stale")).to_be_visible()


@main_step
def test_the_stream_is_whole_where_naive_decoding_breaks(page):
    assert replay(page, "Hello 根") == ("Hello 根", "Hello \ufffd\ufffd")
    expect(page.locator(".verdict")).to_have_text(["no replacement characters", "2 replacement characters"])


# After Back in Firefox, Playwright sometimes waits for ever for the navigation to finish.
@pytest.mark.parametrize("setting", ["chromium", "proxy"])
def test_the_count_is_that_of_the_text_after_back(page):
    enter(page, "one two three")
    page.fill("#text", "one two three four")
    page.evaluate("location.href = 'metrics'")
    page.wait_for_url(re.compile("metrics"))
    page.evaluate("history.back()")
    expect(page.locator("#count")).to_have_text("4")
    expect(page.locator("#text")).to_have_value("one two three four")


@main_step
def test_without_the_server_results_are_marked_as_old_until_it_is_back(visit):
    port = free_port()
    with ExitStack() as first:
        client = first.enter_context(serving(qwen_app(), port=port))
        with visit(client) as page:
            begin_slow_replay(page)
            first.close()
            expect(page.locator("#ending")).to_have_text("The replay was cut off: the connection was lost.")
            expect(page.locator(".verdict.bad")).to_have_text(["cut off", "cut off"])
            page.fill("#text", "Hello")
            expect(page.locator("#error")).to_contain_text("The server cannot be reached.")
            expect(page.locator("#error")).to_be_in_viewport()
            expect(page.locator("#stale")).to_be_visible()
            expect(page.locator("#copy")).to_be_disabled()
            with serving(create_app(load("gpt2"), workers=1, model_name="gpt2"), port=port):
                expect(page.locator("#count")).to_have_text("1")
                expect(page.locator("#model")).to_have_text("gpt2")
                expect(page.locator("#error")).to_be_hidden()
                expect(page.locator("#stale")).to_be_hidden()


@main_step
def test_the_keyboard_reaches_each_id_with_a_visible_focus(page):
    enter(page, "Hello 根")
    page.focus("#copy")
    page.keyboard.press("Tab")
    expect(page.locator("#detail strong")).to_have_text("id 9707")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#detail strong")).to_have_text("id 51461")
    for focused in ("#tokens", "#tokens [aria-selected]"):
        expect(page.locator(focused)).to_have_css("outline-style", "solid")
    page.keyboard.press("End")
    expect(page.locator("#detail strong")).to_have_text("id 117")


@main_step
@pytest.mark.parametrize("text", ["שלום עולם, מה שלומך?", "مرحبا بالعالم، كيف حالك؟"], ids=["Hebrew", "Arabic"])
def test_text_runs_in_its_own_direction(page, text):
    assert replay(page, text)[0] == text
    for output in ("#text", "#tokens", "#streamed", "#naive"):
        expect(page.locator(output)).to_have_css("direction", "rtl")
    first, last = (page.locator(f".token:{end}-child").bounding_box()["x"] for end in ("first", "last"))
    assert first > last


def test_a_tap_shows_an_id_and_nothing_overflows_a_phone(visit, server):
    with visit(server, **PHONE) as page:
        enter(page, "Hello world")
        page.tap("#tokens .token:nth-child(2)")
        expect(page.locator("#detail strong")).to_have_text("id 1879")
        page.tap("#chat-view")
        page.tap("#add-tool")
        expect(page.locator("#tokens")).to_contain_text("get_weather")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("has_clipboard", [True, False], ids=["secure page", "plain HTTP"])
def test_all_ids_are_copied_also_those_not_shown(page, has_clipboard):
    if not has_clipboard:
        page.evaluate("delete Navigator.prototype.clipboard")
    enter(page, text := f"{has_clipboard} " * 6000)
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    page.fill("#text", "")
    page.keyboard.press("ControlOrMeta+V")
    assert json.loads(page.input_value("#text")) == ids_of(text)


def test_a_long_replay_is_cut_on_a_whole_character_and_says_so(page):
    text = "a" + " a" * 4998 + " 根" * 10
    assert ids_of(text)[4999:5001] == [51461, 117]
    assert replay(page, text)[0] == "a" + " a" * 4998
    assert page.text_content("#ending") == "The replay was cut to the first 4,999 of 5,019 tokens."


def test_a_stop_ends_the_replay(page):
    assert replay(page, "in Paris, and on and on", stop="Pari")[0] == "in "
    assert page.text_content("#ending") == 'The stream stopped at "Pari".'


def test_a_cancelled_replay_gets_no_verdict(page):
    begin_slow_replay(page)
    page.click("#replay")
    expect(page.locator(".verdict")).to_have_text(["cancelled", "cancelled"])
    expect(page.locator("#replay")).to_have_text("Replay")


def test_a_long_document_is_posted_once_after_a_pause(page):
    enter(page, document := corpus_sample("english", 1, 20_000)[0])
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 3600"))
    posted = []
    page.on("request", lambda request: posted.append(request.post_data or ""))
    page.press("#text", "ControlOrMeta+End")
    for key in " one more":
        page.keyboard.type(key)
        page.clock.run_for(150)
    page.clock.resume()
    settle(page)
    assert [json.loads(body)["content"] for body in posted if "add_special" in body] == [document + " one more"]


def test_a_key_is_asked_for_and_may_have_spaces_around_it(visit):
    outer = FastAPI()
    outer.mount("/tok", qwen_app(api_key="secret"))
    with serving(outer) as client, visit(client, "/tok/") as page:
        for wrong, message in (("wrong", "does not accept that key"), ("ключ", "a character that no key has")):
            page.fill("#key", wrong)
            page.press("#key", "Enter")
            expect(page.locator("#error")).to_contain_text(message)
        page.fill("#key", "secret ")
        page.click("#unlock button")
        expect(page.locator("#unlock")).to_be_hidden()
        assert replay(page, "Hello")[0] == "Hello"


def test_a_model_without_a_template_says_so(visit):
    with serving(create_app(load("bert-uncased"), workers=1)) as client, visit(client) as page:
        page.check("#chat-view")
        expect(page.locator("#error")).to_have_text("This model has no chat template, so it takes only text.")


def test_markup_stays_text(page):
    text = '<script>window.ran = true</script><img src="x" onerror="window.ran = true"> &amp;'
    assert replay(page, text) == (text, text)
    assert page.text_content("#tokens") == text
    assert page.locator("#tokens .token").count() == len(ids_of(text))
    assert page.locator("main script, main img").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("doing", ["nothing", "a replay"])
def test_the_page_follows_a_server_that_restarts_with_another_model(visit, doing):
    port = free_port()
    with ExitStack() as first, visit(first.enter_context(serving(qwen_app(), port=port))) as page:
        enter(page, text := "<|im_start|>one two three " * 100)
        expect(page.locator("#tokens .control")).to_have_count(100)
        if doing == "a replay":
            page.click("#replay")
            expect(page.locator("#streamed")).to_contain_text("one")
        first.close()
        with serving(create_app(load("gpt2"), workers=1, model_name="gpt2"), port=port):
            expect(page.locator("#model")).to_have_text("gpt2")
            expect(page.locator("#count")).to_have_text(f"{len(reference('gpt2').encode(text).ids):,}")
            expect(page.locator("#tokens .control")).to_have_count(0)
            expect_no_replay(page)


def test_a_finished_replay_is_cleared_when_only_the_template_changes(visit):
    app = qwen_app()
    with serving(app) as client, visit(client) as page:
        assert replay(page, "Hello")[0] == "Hello"
        app.state.service.tok.chat_template = "{{ messages[0].content }}"
        expect_no_replay(page)


@main_step
def test_a_replay_is_cleared_when_the_text_changes_during_it_or_after_it(page):
    begin_slow_replay(page)
    enter(page, "Hello")
    expect_no_replay(page)
    assert replay(page, "Hello")[0] == "Hello"
    enter(page, "Goodbye")
    expect_no_replay(page)


@pytest.mark.parametrize("guarded", [[], ["<think>"]], ids=["a plain token", "a control token"])
def test_the_guard_decides_what_is_a_control_token(visit, guarded):
    editor = load("qwen2").edit()
    editor.add_token("<think>")
    tok = editor.build()
    tok.chat_template, tok.chat_control_tokens = "{{ messages[-1].content }}<think><|im_end|>", guarded
    with serving(create_app(tok, workers=1)) as client, visit(client) as page:
        settle(page)
        page.check("#chat-view")
        page.click("#messages li:first-child button")
        page.fill("#messages textarea", "<think>")
        expect(page.locator("#tokens")).to_have_text("<think><think><|im_end|>")
        expect(page.locator("#tokens .control")).to_have_text([*guarded, "<|im_end|>"])


def test_a_template_without_tools_says_so(visit):
    app = qwen_app("{% for message in messages %}{{ message.role }}: {{ message.content }}{% endfor %}")
    with serving(app) as client, visit(client) as page:
        page.check("#chat-view")
        page.click("#add-tool")
        expect(page.locator("#error")).to_contain_text("chat template has no place for tools")
        page.fill("#tools", "")
        expect(page.locator("#error")).to_be_hidden()


@main_step
def test_each_message_shows_its_count_of_tokens(page):
    page.check("#chat-view")
    page.fill("#messages li:first-child textarea", "Hello")
    page.fill("#messages li:last-child textarea", "one two three")
    expect(page.locator(".message-count")).to_have_text(["1 token", "3 tokens"])
    page.click("#messages li:first-child button")
    page.click("#add-message")
    expect(page.locator(".message-count")).to_have_text(["3 tokens", "0 tokens"])


@pytest.mark.parametrize("when", ["before a replay", "during one"])
def test_a_server_that_hangs_is_reported_and_cancel_works(visit, when):
    command = "-m", "streamtok", "serve", "--model", model_path("gpt2"), "--workers", 1
    with launched(*command) as (process, client), visit(client) as page:
        settle(page)
        if when == "during one":
            begin_slow_replay(page)
        process.send_signal(signal.SIGSTOP)
        try:
            if when == "before a replay":
                page.click("#replay")
            page.click("#replay:text('Cancel')")
            assert page.text_content("#ending") == "You cancelled the replay."
            assert page.text_content("#replay") == "Replay"
            expect(page.locator("#error")).to_contain_text("The server does not answer.")
        finally:
            process.send_signal(signal.SIGCONT)
        expect(page.locator("#error")).to_be_hidden()
        assert replay(page, "Hello")[0] == "Hello"


def test_on_a_phone_the_answer_to_a_tap_and_the_question_for_a_key_are_in_view(visit):
    app = qwen_app()
    with serving(app) as client, visit(client, **PHONE) as page:
        enter(page, "Hello world")
        expect(page.locator("#detail")).not_to_be_in_viewport()
        page.tap("#tokens .token:nth-child(2)")
        expect(page.locator("#detail strong")).to_be_in_viewport(ratio=1)
        page.locator("#naive").scroll_into_view_if_needed()
        app.state.service.api_key = "secret"
        expect(page.locator("#key")).to_be_in_viewport(ratio=1)
