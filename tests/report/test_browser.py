import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import fenlei

CHROMIUM = shutil.which("chromium")
pytestmark = [
    pytest.mark.browser,
    pytest.mark.whole_program,
    pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH"),
]
COUNTS = ("true_above", "false_above", "true_below", "false_below")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it logs anything or asks for any other file."""
    complaints, pages = [], []

    def open_page(path, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints


@pytest.fixture(scope="module")
def two_classes(customers, tmp_path_factory):
    """A report, and the probabilities and truths behind it."""
    (X, y), path = customers, tmp_path_factory.mktemp("report") / "two.html"
    X = X.drop(columns="email")
    model = fenlei.LogisticRegression().fit(X, y)
    fenlei.evaluate(model, X, y).report(path, command="fenlei evaluate '<b>.csv'")
    return path, model.predict_proba(X)[:, 1], (y == model.classes_[1]).to_numpy()


def counts_on(page):
    return [int(page.inner_text(f"[data-step={name}]")) for name in COUNTS]


def counts_at(threshold, stated, true):
    return [np.sum(side & truth) for side in (stated > threshold, stated <= threshold) for truth in (true, ~true)]


def test_the_slider_shows_the_counts_at_its_threshold(visit, two_classes):
    path, *scored = two_classes
    page = visit(path)
    assert counts_on(page) == counts_at(0.5, *scored)
    page.get_by_role("slider").fill("20")
    assert counts_on(page) == counts_at(0.2, *scored) != counts_at(0.5, *scored)
    page.get_by_role("slider").press("ArrowRight")
    assert page.inner_text("[data-step=threshold]") == "21%"


def test_the_page_reads_without_javascript(visit, two_classes):
    path, *scored = two_classes
    page = visit(path, java_script_enabled=False)
    assert counts_on(page) == counts_at(0.5, *scored)
    assert page.locator("svg:visible").count() >= 5 and not page.locator("#slider").is_visible()


def test_markup_in_names_stays_text(visit, two_classes, customers):
    (X, y), page = customers, visit(two_classes[0])
    assert page.evaluate("window.hacked") is None and not page.locator("img, b, i").count()
    assert y.name in page.title()
    text = page.inner_text("body")
    assert all(name in text for name in [*X.columns[:2], *y.unique(), "'<b>.csv'"])
    assert {X.columns[1], "<b>basic</b>"} <= set(page.locator("svg text").all_text_contents())


def test_many_long_names_fit_a_phone(visit, tmp_path):
    random = np.random.default_rng(0)
    codes = np.arange(520) % 26
    X, y = codes[:, None] + random.normal(size=(520, 1)), [f"{'很长的类别名称' * 4}{'x' * 40}{code}" for code in codes]
    fenlei.evaluate(fenlei.GaussianNB().fit(X, y), X, y).report(tmp_path / "many.html")
    page = visit(tmp_path / "many.html", viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".confusion td").count() == 26 * 26
    page.get_by_role("slider").fill("100")
    assert page.inner_text("[data-step=below]") == "520"
