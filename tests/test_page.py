"""The operator's page, in a real browser."""

import http.client
import re
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from rcl_interfaces.msg import Log
from support import wait_for
from support.browser import launch
from support.model import Reply, calling
from support.node import free_port

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
expect.set_options(timeout=30_000)


@pytest.fixture
def node(start, camera):
    port = free_port()
    node = start({"web.port": port, "web.hosts": ["robot.example"]})
    node.port, (node.link, node.token) = port, re.search(r"(http://\S+token=(\w+))", node.console).groups()
    return node


@pytest.fixture
def page(node):
    with sync_playwright() as playwright:
        browser = launch(playwright)
        page, urls, errors = browser.new_page(), [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(node.link)
        expect(page.locator("#health")).to_contain_text("scripted")
        yield page
        browser.close()
    assert errors == []
    assert all(url.startswith(f"http://127.0.0.1:{node.port}/") for url in urls)


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")


def expect_loaded(images, *widths):
    expect(images).to_have_count(len(widths))
    for index, width in enumerate(widths):
        expect(images.nth(index)).to_have_js_property("naturalWidth", width)


def test_a_question_gets_a_streamed_answer_beside_its_evidence(page, model):
    zoom = calling(("zoom", {"left": 0, "top": 0, "right": 500, "bottom": 500}))
    model.script(zoom, Reply("A red wall.", pause=(rest := threading.Event())))
    ask(page, "What is ahead?")

    expect(page.locator(".answer")).to_have_text("A")
    expect(page.locator(".steps")).to_contain_text("zoom(0, 0, 500, 500)")
    rest.set()
    expect(page.locator(".done .answer")).to_have_text("A red wall.")
    expect_loaded(page.locator(".exchange .evidence img"), 64, 32)
    page.locator(".exchange .evidence img").last.click()
    expect(page.locator("#viewer")).to_contain_text("32x24 pixels cut from img1")


def test_past_questions_are_shown_with_their_pictures(node, request):
    id = node.ask("Asked earlier?")["id"]
    wait_for(lambda: "All clear." in node.command("log", id).stdout, "the journal")
    page = request.getfixturevalue("page")
    expect(page.locator(".question")).to_have_text("Asked earlier?")
    expect(page.locator(".answer")).to_have_text("All clear.")
    expect_loaded(page.locator(".exchange .evidence img"), 64)


def test_stop_cancels_and_the_cut_answer_is_marked(page, model):
    model.script(Reply("The way is", end="stall"))
    ask(page, "Is it clear?")
    expect(page.locator(".answer")).to_have_text("The way is")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".broken .error")).to_have_text("the query was cancelled")
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()


def test_a_stale_camera_and_a_lost_node_are_marked(page, node, camera):
    expect_loaded(page.locator(".camera img"), 64)
    camera.freeze()
    expect(page.locator(".camera.stale .badge")).to_contain_text("s old")
    camera.start()
    expect(page.locator(".camera.stale")).to_have_count(0)
    node.process.kill()
    expect(page.locator("body.offline #health")).to_contain_text("No connection")


def test_watches_and_alerts_and_text_that_stays_text(page, model):
    model.script(Reply(f"Yes {HOSTILE}"))
    page.get_by_label("Condition").fill(HOSTILE)
    page.get_by_role("button", name="Watch").click()
    expect(page.locator("#watches .badge")).to_have_text("triggered")
    expect(page.locator(".alert")).to_contain_text(f"Yes {HOSTILE}")
    expect_loaded(page.locator(".alert img"), 64)
    ask(page, HOSTILE)
    expect(page.locator(".answer").last).to_have_text(f"Yes {HOSTILE}")
    assert (page.locator("script").count(), page.locator("img[src=x]").count()) == (1, 0)

    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#watches .card")).to_have_count(0)


def test_every_route_needs_the_token_and_the_nodes_own_address(node, robot, camera):
    def status(method, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", node.port)
        connection.request(method, path, "Hello?" if method == "POST" else None, headers)
        code = connection.getresponse().status
        connection.close()
        return code

    bearer = {"Authorization": f"Bearer {node.token}"}
    reading = ["/", "/api/events", "/api/past", f"/api/thumbnail?camera={camera.topic}", "/api/picture/0", "/absent"]
    for method, path in [*(("GET", path) for path in reading), ("POST", "/api/query"), ("POST", "/api/cancel")]:
        assert status(method, path) == status(method, path, Authorization="Bearer " + "0" * 32) == 401
        for foreign in (
            {"Host": "evil.example"},
            {"Host": "192.0.2.1"},
            {"Origin": "http://evil.example"},
            {"Origin": "null"},
        ):
            assert status(method, path, **bearer, **foreign) == 403
    assert node.events == []
    assert status("GET", "/", **bearer, Host="robot.example:80", Origin="http://robot.example:80") == 200

    logs = robot.listen("/rosout", Log, lambda log: log.msg, latched=True)
    wait_for(lambda: any(f"{node.name}/query" in line for line in logs), "the node's log")
    assert not any(node.token in line for line in logs)


def test_a_question_to_a_paused_node_ends_with_the_cause(page, node):
    with node.paused():
        ask(page, "Anyone there?")
        expect(page.locator(".broken .error")).to_contain_text("it has not answered for 15 s")
        expect(page.get_by_label("Question")).to_have_value("Anyone there?")
