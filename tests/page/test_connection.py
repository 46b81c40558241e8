"""The page's link, who may use it, and how it fares on a poor connection."""

import http.client
import stat
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from rcl_interfaces.msg import Log
from support import BUILD, wait_for
from support.browser import ask, expect_loaded, link_of, watch
from support.model import Reply, never
from support.pictures import noise, raw


def status_of(link, method, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(link).netloc)
    connection.request(method, path, "Hello?" if method == "POST" else None, headers)
    code = connection.getresponse().status
    connection.close()
    return code


def opens(link):
    return status_of(link, "GET", f"/?{urlsplit(link).query}") == 200


@pytest.fixture
def logs(robot):
    """Name it before the node, as a line stays on /rosout for only 10 s."""
    return robot.listen("/rosout", Log, lambda log: log.msg, latched=True)


@pytest.mark.parametrize("parameters", [{"web.hosts": ["robot.example"]}])
def test_every_route_needs_the_token_and_the_nodes_own_address(logs, node):
    link = link_of(node)
    token = link.split("=")[1]
    bearer = {"Authorization": f"Bearer {token}"}
    reading = ["/", "/page/main.js", "/api/state", "/api/records", "/api/camera", "/api/picture/0", "/api/map", "/x"]
    writing = ["/api/query", "/api/cancel", "/api/pin", "/api/seen", "/api/forget-camera", "/mcp"]
    for request in [*((link, "GET", path) for path in reading), *((link, "POST", path) for path in writing)]:
        assert status_of(*request) == status_of(*request, Authorization="Bearer " + "0" * 32) == 401
        for foreign in (
            {"Host": "evil.example"},
            {"Host": "192.0.2.1"},
            {"Origin": "http://evil.example"},
            {"Origin": f"http://{urlsplit(link).hostname}:1"},
            {"Origin": "null"},
        ):
            assert status_of(*request, **bearer, **foreign) == 403
    assert node.events == []
    assert status_of(link, "GET", "/", **bearer, Host="robot.example:80", Origin="http://robot.example:80") == 200

    wait_for(lambda: any(f"{node.name}/query" in line for line in logs), "the node's log")
    assert not any(token in line for line in logs)


def test_lookout_link_prints_the_link_and_replaces_it(page, node, restart):
    old = link_of(node)
    assert subprocess.check_output([BUILD / "lookout", "link"], env=node.env, text=True) == f"{old}\n"
    new = node.command("link", "--new").stdout.strip()
    assert (opens(old), opens(new)) == (False, True)
    expect(page.locator("#faults")).to_contain_text("This link is no longer valid")

    (file,) = node.home.rglob("link.json")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    node = restart(node)
    assert link_of(node) == new
    file.write_text('{"version": 1, "hosts": [], "token": ""}')
    assert (opens(new), opens(new.split("=")[0] + "=")) == (True, False)
    assert link_of(restart(node)) != new


def test_ask_stop_and_cancel_say_so_when_there_is_no_connection(page, node, model):
    model.script(never())
    watch(page, "smoke")
    ask(page, "Slow?")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    node.process.kill()
    expect(page.locator(".watch > header .badge")).to_have_text("unknown")
    for button, failure in (("Stop", "Not stopped"), ("Cancel", "Not cancelled")):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#problem")).to_have_text(f"{failure}: the node cannot be reached.")
    ask(page, "Anyone there?")
    expect(page.locator("#problem")).to_have_text("Not sent: the node cannot be reached.")
    expect(page.get_by_label("Question", exact=True)).to_have_value("Anyone there?")


def test_an_error_stops_blaming_the_connection_once_it_is_back(page):
    page.route("**/api/**", lambda route: route.abort())
    expect(page.locator("#health")).to_have_text("No connection")
    ask(page, "Anyone there?")
    expect(page.locator("#problem")).to_have_text("Not sent: the node cannot be reached.")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#health")).to_have_text("Connected")
    expect(page.locator("#problem")).to_have_text("Not sent. The connection is back, so try again.")
    page.get_by_role("button", name="Hide this message").click()
    expect(page.locator("#problem")).to_be_hidden()


def test_a_question_to_a_paused_node_ends_with_the_cause(page, node):
    with node.paused():
        ask(page, "Anyone there?")
        expect(page.locator("#problem")).to_contain_text("has not answered for 8 s")
        expect(page.get_by_label("Question", exact=True)).to_have_value("Anyone there?")
    expect(page.locator("#health")).to_have_text("Connected")


def test_a_question_that_was_answered_after_all_leaves_the_box(page):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/api/cancel*", lambda route: route.abort())
    page.route("**/api/query*", lose_the_reply)
    ask(page, "Anyone there?")
    expect(page.locator("#problem")).to_contain_text("reached the node after all")
    expect(page.get_by_label("Question", exact=True)).to_have_value("")


@pytest.mark.parametrize("fault", ["502", "stall"])
def test_the_page_recovers_by_itself_and_has_missed_nothing(page, node, fault):
    page.route("**/api/**", lambda route: route.fulfill(status=502, body="<h1>Bad") if fault == "502" else None)
    expect(page.locator("#health")).to_have_text("No connection")
    node.ask("Meanwhile?")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator(".answered .question")).to_have_text("Meanwhile?")
    expect(page.locator(".camera.stale")).to_have_count(0)


def test_a_hung_picture_is_fetched_again(page):
    page.route("**/api/picture/**", lambda route: None, times=1)
    ask(page, "Anything?")
    expect_loaded(page.locator(".answered .evidence img"), 64)


def test_eight_tabs_of_one_browser_all_work(page, open_page):
    tabs = [open_page(beside=page) for _ in range(7)]
    ask(tabs[-1], "Anything?")
    for tab in (page, *tabs):
        expect(tab.locator(".mine .answer")).to_have_text("All clear.")


def test_only_pictures_in_view_are_fetched_and_they_are_small_and_cached(node, camera, model, open_page):
    node.wait_for_frame(camera, raw(noise(1024, 576)))
    camera.show(*(raw(noise(1024, 576, seed)) for seed in range(17)))
    model.script(Reply("Noise."))
    for _ in range(13):
        node.ask()
    page = open_page()
    fetched = "performance.getEntriesByType('resource').filter((entry) => entry.name.includes('/picture/'))"
    for most_bytes in (100_000, 0):
        expect(page.locator(".evidence img").last).to_have_js_property("naturalWidth", 400)
        sizes = page.evaluate(f"{fetched}.map((entry) => entry.transferSize)")
        assert 0 < len(sizes) < 6 and min(sizes) <= most_bytes
        page.reload()
