import pytest
from playwright.sync_api import expect, sync_playwright
from support.browser import launch, link_of
from support.node import free_port, stop


@pytest.fixture
def parameters():
    return {}


@pytest.fixture
def start_with_page(start, parameters, tmp_path):
    """Each node that it starts has the same port and home, as after a restart."""
    port = free_port()
    return lambda: start({"web.port": port, **parameters}, home=tmp_path / "home")


@pytest.fixture
def node(start_with_page, camera):
    return start_with_page()


@pytest.fixture
def restart(start_with_page):
    def restart(node):
        stop(node.process)
        # Its listeners would hear the next node's events as its own.
        node.events = []
        return start_with_page()

    return restart


@pytest.fixture
def open_page(node):
    """Opens the page for a new operator, or in another tab. No script may fail, or reach past the node."""
    link, urls, errors = link_of(node), [], []

    def open_page(beside=None, size=(1280, 800), **options):
        viewport = {"width": size[0], "height": size[1]}
        page = (beside.context if beside else browser.new_context(viewport=viewport, **options)).new_page()
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.goto(link)
        expect(page.locator("#health")).to_contain_text("Connected")
        return page

    with sync_playwright() as playwright:
        browser = launch(playwright)
        yield open_page
        browser.close()
    assert errors == []
    assert all(url.removeprefix("blob:").startswith(link.split("?")[0]) for url in urls)


@pytest.fixture
def page(open_page):
    return open_page()
