"""The page works in a real browser: on a phone's screen, by keyboard, and with nothing from elsewhere."""

import shutil

import numpy as np
import pytest
import soundfile

from tests.inference.test_streams import readings, table_model
from tests.serving.running import serving
from tests.toys import RATE

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

PHONE = {"width": 360, "height": 640}


@pytest.fixture(scope="module")
def page(models, toy, tmp_path_factory):
    clip = soundfile.read(toy.examples["test"]["audio"][0])[0]
    soundfile.write(heard := tmp_path_factory.mktemp("page") / "heard.wav", np.r_[clip, clip[:1].repeat(RATE)], RATE)
    flags = ["--disable-background-networking", "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    forecast = table_model(
        [{"gru": 4}], {"type": "values", "columns": ["a"], "horizon": 3, "quantiles": [0.1, 0.9]}, window=8
    )
    served = {name: models[name] for name in ("text-text", "audio-transcript", "series-classes")} | {
        "forecast": forecast
    }
    with serving(served, key="secret") as client, playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM, args=[*flags, f"--use-file-for-fake-audio-capture={heard}"]
        )
        page, faults, url = browser.new_page(viewport=PHONE), [], f"http://127.0.0.1:{client.base_url.port}/"
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        expect.set_options(timeout=60_000)
        page.goto(url)
        page.get_by_label("key").fill("secret")
        page.keyboard.press("Enter")
        yield page
        browser.close()
    assert faults == []


def choose(page, name):
    page.get_by_label("Model").select_option(name)


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_text_is_translated_by_keyboard_alone(page, models):
    choose(page, "text-text")
    page.get_by_label("Model").focus()
    page.keyboard.press("Tab")
    page.keyboard.type("a b c")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".text")).to_have_text(models["text-text"].predict(["a b c"])[0].value)
    assert_fits(page)


def test_a_dropped_or_recorded_sound_gives_words_with_their_times(page, models, toy):
    choose(page, "audio-transcript")
    [expected] = models["audio-transcript"].predict([path := toy.examples["test"]["audio"][0]])
    make = (
        "bytes => { const own = new DataTransfer(); own.items.add(new File([new Uint8Array(bytes)], 'a')); return own }"
    )
    page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(make, list(path.read_bytes()))})
    expect(page.locator(".words li")).to_have_text([f"{w.word}{w.start:.2f}\u2013{w.end:.2f}" for w in expected.words])
    assert_fits(page)

    choose(page, "audio-transcript")
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.locator(".words li").first).to_be_visible()  # while it is still recording
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_be_empty()
    expect(page.locator(".words li").first).to_be_visible()


def test_a_table_gives_probabilities_or_a_forecast_with_its_band(page, toy):
    choose(page, "series-classes")
    page.get_by_label("CSV file").set_input_files(toy.path("test", "series-in"))
    expect(page.locator(".text").first).to_have_text(toy.path("test", "classes-out").read_text().split()[0])
    assert page.locator("table").first.locator("meter").count() == 4

    choose(page, "forecast")
    page.get_by_label("paste").fill(readings(20, 1).to_csv(index=False))
    page.keyboard.press("Control+Enter")
    expect(page.locator("th")).to_have_text(["time", "a", "a_q0.1", "a_q0.9"])
    assert page.locator("polygon.band").bounding_box()["width"] > 10 and "2024-01-21" in page.inner_text("table")
    assert_fits(page)


def test_a_finding_reads_as_in_the_terminal_and_text_stays_text(page, cli, here, trained):
    table = "id,p,q,r,s\n1,<img src=x>,2,3,4\n"
    (here / "table").write_text(table)
    choose(page, "series-classes")
    page.get_by_label("paste").fill(table)
    page.get_by_role("button", name="Predict").click()
    printed = cli("predict", trained("series", "classes"), "table")[2].split("\n\n")[0]
    assert page.locator("pre").inner_text() == printed and "2 | 1,<img" in printed and not page.locator("img").count()
    assert_fits(page)
