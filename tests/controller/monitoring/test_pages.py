"""Both pages in one real browser, fed from runs on virtual time."""

import itertools
import re
import shutil
import threading
from contextlib import ExitStack

import msgspec
import pytest

from controller.logs.blocks import Event
from controller.monitoring import web
from controller.monitoring.server import LOOPBACK, serve
from controller.monitoring.watch import Watch
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged, changed, eventually, require
from testbed.monitoring import delayed_run, improved, telemetry, write_log

MARKUP = '</script><img src=x onerror="document.title=1">&amp;'
BLUE, AMBER, RED = "2766c9", "946200", "c22f2f"  # the first series, a missed tick and a trip
# How many pixels of a canvas have this colour, in its top `share`.
INK = """(canvas, [hex, share]) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height * share);
  const near = (at, part) => Math.abs(data[at + part] - parseInt(hex.substr(2 * part, 2), 16)) < 12;
  let count = 0;
  for (let at = 0; at < data.length; at += 4) count += data[at + 3] > 99 && [0, 1, 2].every((part) => near(at, part));
  return count;
}"""  # noqa: E501
# Canvases hold no text that could be read back, so the labels are noted as they are drawn.
LABELS = """const { fillText } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
  (this.canvas.labels ??= []).push([this.textAlign, text]);
  fillText.call(this, text, ...rest);
};"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(path := shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A phone's."""
    page, errors = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True), []
    page.requested = set()
    page.add_init_script(LABELS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: page.requested.add(request.url))
    page.set_default_timeout(90_000)
    yield page
    page.close()
    assert not errors


@pytest.fixture(scope="module")
def learner():
    return improved()


def canvas(page, heading):
    return page.locator(f"section:has(> h2:has-text('{heading}')) canvas").first


def ink(canvas, colour=BLUE, share=1.0):
    return canvas.evaluate(INK, [colour, share])


def assert_tidy(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not re.search(r"`|-0\.0+\b|\b1 trips|\d\.\d{7}|NaN|undefined", page.inner_text("body"))
    assert not page.query_selector("img")


def test_the_live_page_follows_run_after_run(page, learner):
    watch, lock, scene = Watch("ipc://nowhere"), threading.Lock(), page.locator("#scene")
    runs = itertools.count()

    def show(rig, words, **status):
        with lock:
            watch.update(telemetry(rig, run=next(runs), **status), 100.0)
        page.wait_for_selector(f"#verdict:has-text('{words}')")
        assert_tidy(page)

    with ExitStack() as stack:
        url = stack.enter_context(serve(web.routes(watch), lock, LOOPBACK, 0, "")) + "/"
        page.goto(url)
        page.wait_for_selector("#verdict.waiting, #verdict .waiting")

        rig = Rigged(changed(load_profile("bench"), name=MARKUP), explore=1).run(100)
        rig.command("target", "-0.0001")
        show(rig.run(5), "of the 20 ms budget", policy=MARKUP)
        assert page.inner_text("body").count(MARKUP) == 3 and page.is_hidden("#curve")
        eventually(lambda: ink(scene) and ink(canvas(page, "step time:")))
        assert page.locator(".budget i").bounding_box()["width"] < 200

        rig.link.tamper = lambda sample: None
        show(rig.run(50), "no sample came")
        eventually(lambda: not ink(scene))
        assert "pole: no sample" in (text := page.inner_text("#traces")) and "missed" in text
        steps = canvas(page, "step time:")
        assert ink(steps, AMBER) and ink(steps, RED, 0.06) and ink(steps, BLUE, 0.2) > 20

        show(Rigged("truck").run(200), "Reversing")
        assert "steering" in page.inner_text("#traces") and "fault" not in page.inner_text("main")
        eventually(lambda: ink(scene))

        show(learner, "Balancing with good")
        assert re.search(r"poor\s+worse.*good\s+promoted\s+0\.", page.inner_text("#trials"), re.S)
        eventually(lambda: ink(canvas(page, "Learning curve")))

        show(learner, "The run has ended", ended=True, motor_off=True)
        assert page.inner_text("#verdict code") == "upright run" and page.is_visible("main.stale")
    page.wait_for_selector("text=The monitor does not answer")
    assert page.requested == {url, f"{url}view.json"}


def test_the_report_draws_from_nothing_but_itself(page, cli, learner, tmp_path):
    rig = delayed_run(400, wake={200: 250}, policy={50: 25}, explore=1)
    header = msgspec.structs.replace(rig.header, plant=MARKUP, policy_name=MARKUP)
    log = write_log(tmp_path / '<img>".log', header, [rig.rows()], [Event(9, "shadow", MARKUP)])
    other = write_log(tmp_path / "b.log", learner.header, [learner.rows()], learner.events)
    html = tmp_path / "a.html"
    assert cli("report", log, "--compare", other, "--html", html)[0] == 0
    page.goto(html.as_uri())
    eventually(lambda: page.locator("canvas").count() == page.locator("[data-chart]").count() == 16)
    assert all(ink(each) for each in page.locator("canvas").all())
    text = page.inner_text("body")
    assert_tidy(page)
    assert text.count(MARKUP) == 5 and re.search(r"good\s+promoted", text)
    assert re.search(r"1.000 s\s+1\s+action late\s+policy\s+25,0", text)
    assert re.search(r"12\s+skipped\s+wake-up", text) and "4.24 s: timeout" in text
    bar = page.locator("section .bar").first
    assert bar.evaluate("bar => bar.lastChild.offsetLeft - bar.offsetLeft") < 30
    assert page.requested == {html.as_uri()}


def test_a_lone_spike_shows_and_a_finger_can_zoom(page, cli, tmp_path):
    log = delayed_run(100, wake={50: 45, 53: 45}).save(tmp_path / "a.log")
    cli("report", log, "--html", html := tmp_path / "a.html")
    page.goto(html.as_uri())
    times = canvas(page, "The worst times")
    assert eventually(lambda: ink(times, "178f7a", 0.2)) >= 8 and ink(times, AMBER)

    touch = page.context.new_cdp_session(page)
    page.emulate_media(color_scheme="dark")
    for heading in "The worst times", "Step time: ticks":
        chart = canvas(page, heading)
        chart.scroll_into_view_if_needed()
        box, card = chart.bounding_box(), page.locator(f"section:has-text('{heading}')")
        for _ in range(3):
            chart.evaluate("canvas => canvas.labels = []")
            for kind, x in ("touchStart", 150), ("touchMove", 170), ("touchMove", 190):
                point = {"x": box["x"] + x, "y": box["y"] + 50}
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
            selection = card.locator(".u-select")
            eventually(lambda selection=selection: selection.bounding_box()["width"] > 30)
            assert "0.3" in selection.evaluate("box => getComputedStyle(box).backgroundColor")
            touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            sides = [side for side, _ in eventually(lambda c=chart: c.evaluate("c => c.labels"))]
            assert sides.count("center") >= 2 and sides.count("right") >= 2
        card.locator("button").click()
        assert card.locator("button").is_hidden()
