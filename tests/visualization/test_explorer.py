"""Uses the page in headless Chromium, where that is installed."""

import shutil

import pytest
from playwright import sync_api

import ovo_jax
from tests import support

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '</script><img src=x onerror="alert(1)">'
EDGE_CENTER = """() => {
    const [edge] = Object.values(network.body.edges);
    return network.canvasToDOM(edge.edgeType.getPoint(0.5));
}"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


def test_search_filter_expansion_and_sentences_work_offline(tmp_path):
    documents = [
        support.make_document(f"😀 [A {MARKUP}] helps [B hub].", (0, 1, "helps", 0.9), id=MARKUP),
        support.make_document("[B hub] has [C leaf].", (0, 1, "has", 0.4)),
    ]
    ovo_jax.export(path := tmp_path / "page.html", documents)
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto(path.as_uri())
        assert page.inner_text("#status") == "Showing 3 of 3 nodes and 2 of 2 edges."

        page.fill("#search", "<IMG")
        page.press("#search", "Enter")
        assert page.inner_text("#panel h3") == MARKUP
        assert page.inner_text("#status") == "Showing 2 of 3 nodes and 1 of 2 edges."

        while page.evaluate("network.physics.options.enabled"):
            page.wait_for_timeout(20)
        page.click("#canvas", position=page.evaluate(EDGE_CENTER))
        assert page.inner_text("#panel blockquote") == documents[0].text
        assert page.locator("#panel blockquote mark").all_inner_texts() == [MARKUP, "hub"]

        page.click("#panel h3 button:has-text('hub')")
        assert page.inner_text("#status") == "Showing 3 of 3 nodes and 2 of 2 edges."
        page.fill("#min-score", "0.5")
        assert page.inner_text("#status") == "Showing 2 of 3 nodes and 1 of 2 edges."
        page.uncheck("#filters input[value=helps]")
        assert page.inner_text("#status") == "Showing 1 of 3 nodes and 0 of 2 edges."
    assert requests == [path.as_uri()] and not problems
