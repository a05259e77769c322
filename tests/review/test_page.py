"""The review page in a browser, against the real server, and the files that it leaves."""

import json
import re
import shutil

import numpy as np
import pytest
import tifffile

import stavos
from stavos.imaging.geometry import iou
from tests.browser import watched_page
from tests.processes import eventually

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    with watched_page(browser, "http://127.0.0.1:") as opened:
        yield opened


def open_heart(page, review, name):
    page.goto(review.link)
    page.locator(".card", has_text=name).first.click()
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def settle(page):
    expect(page.locator("body")).not_to_contain_class("busy")
    expect(page.get_by_role("button", name="Ventricle")).to_be_enabled()


def frame(page):
    return int(page.locator(".stage").get_attribute("data-frame"))


def on_screen(page, points):
    script = (
        "(stage, all) => all.map(([x, y]) => new DOMPoint(x, "
        "y).matrixTransform(stage.getScreenCTM())).map(({x, y}) => [x, y])"
    )
    return page.locator(".stage").evaluate(script, np.asarray(points, float).tolist())


def drag(page, path):
    page.mouse.move(*path[0])
    page.mouse.down()
    for point in path[1:]:
        page.mouse.move(*point)
    page.mouse.up()


def masks(folder, name="masks.tif"):
    return tifffile.imread(folder / name) > 0


def test_the_sheet_by_keyboard_alone(page, start, home):
    page.goto((review := start(home / "out")).link)
    cards = page.locator(".card")
    expect(cards).to_have_count(7)
    expect(cards.first.locator(".still span")).to_have_text(["End-diastole", "End-systole"])
    expect(cards.first.locator(".spark polyline").first).to_be_visible()
    names = cards.locator("b").all_inner_texts()
    assert names.index("B01") < min(names.index(one) for one in ("A01", "A02", "A03"))

    page.select_option("#flag", "pause")
    expect(cards.locator("b")).to_have_text(["B01"])
    page.go_back()
    page.select_option("#group", "<b>drug")
    expect(cards).to_have_count(4)
    page.keyboard.press("b")
    expect(cards).to_have_count(7)
    assert not re.search("drug|DMSO|B01", page.locator("body").inner_text())
    page.goto(review.link)
    expect(cards).to_have_count(7)

    for key in ("a", "a", "u", "j", "x"):
        page.keyboard.press(key)
        expect(page.locator("body")).not_to_contain_class("busy")
    page.keyboard.type("=1+1 <i>bubble")
    page.keyboard.press("Enter")
    expect(cards.nth(2)).to_contain_text("excluded: =1+1 <i>bubble")
    expect(page.locator("#progress")).to_have_text("2 of 7 reviewed")
    assert [one["action"] for one in review.rows("review.csv")] == [
        "accept",
        "accept",
        "undo",
        "exclude",
    ]
    review.end()
    wells = review.rows("wells.csv")
    assert sorted((one["reviewed"], one["excluded"]) for one in wells if one["reviewed"]) == [
        ("accepted", ""),
        ("excluded", "'=1+1 <i>bubble"),
    ]
    assert "Excluded: 1." in (home / "out/methods.md").read_text()


def test_looking_at_one_heart(page, start, home, films):
    open_heart(page, start(home / "out"), "B01")
    press(page, "Pause")
    page.get_by_label("Frame", exact=True).fill("90")
    page.get_by_label("Next frame").click()
    assert frame(page) == 91
    cursor = page.locator(".cursor").first.get_attribute("x1")
    assert float(cursor[:-1]) == pytest.approx(100 * 91 / 104, abs=0.1)

    page.select_option("#beat", "1")
    areas, full = films["B01"].masks.sum((1, 2)), frame(page)
    press(page, "End-systole")
    assert areas[full] > 0.97 * areas.max() and areas[frame(page)] < 1.04 * areas.min()
    page.select_option("#event", index=1)
    assert 3 * 15 < frame(page) < 5 * 15

    outline = page.locator(".stage polygon.ventricle")
    near = outline.bounding_box()["width"]
    page.get_by_label("Zoom").fill("1")
    assert outline.bounding_box()["width"] > 2 * near
    page.get_by_label("Contrast").fill("2")
    expect(page.locator(".stage image")).to_have_css("filter", "brightness(1) contrast(2)")
    page.get_by_label("Outlines").click()
    expect(outline).to_be_hidden()
    assert page.get_by_alt_text("M-mode").evaluate("image => image.naturalWidth") > 400


def test_correcting_and_going_back(page, start, home, films):
    folder, raw = home / "out/A01", {one: one.read_bytes() for one in (home / "plate").iterdir()}
    open_heart(page, review := start(home / "out"), "A01")
    automatic, atrium = masks(folder), masks(folder, "atrium_masks.tif")

    press(page, "End-diastole")
    press(page, "Ventricle")
    drawn_on, (y, x) = frame(page), np.argwhere(films["A01"].masks[frame(page)]).mean(0)
    turns = np.linspace(0, 2 * np.pi, 24)
    drag(page, on_screen(page, np.column_stack([x + 17 * np.cos(turns), y + 17 * np.sin(turns)])))
    page.keyboard.press("Enter")
    settle(page)
    assert (redrawn := masks(folder))[drawn_on].sum() == pytest.approx(np.pi * 17.5**2, rel=0.06)

    press(page, "Atrium")
    handle = page.locator(".handle").first.bounding_box()
    drag(page, [(handle["x"] + 6, handle["y"] + 6), (handle["x"] + 6, handle["y"] - 30)])
    press(page, "Apply")
    settle(page)
    labels = [
        one["label"]
        for one in json.loads((home / "out/review/outline_2.json").read_text())["shapes"]
    ]
    assert labels == ["ventricle", "atrium"] and (masks(folder) == redrawn).all()
    assert masks(folder, "atrium_masks.tif")[drawn_on].sum() > atrium[drawn_on].sum()

    press(page, "Automatic")
    settle(page)
    assert (masks(folder) == automatic).all()
    press(page, "Swap")
    settle(page)
    assert iou(masks(folder), atrium) > 0.85
    press(page, "Undo")
    settle(page)
    assert (masks(folder) == automatic).all()

    first, *_, last = log = review.rows("review.csv")
    assert [one["action"] for one in log] == ["correct", "correct", "automatic", "swap", "undo"]
    assert first["ef_percent_after"] != first["ef_percent_before"] == last["ef_percent_after"] != ""
    assert raw == {one: one.read_bytes() for one in (home / "plate").iterdir()}


def test_hearts_that_were_missed_or_are_none_survive_a_kill_and_a_new_screen(page, start, home):
    open_heart(page, review := start(home / "out"), "B02, heart 1")
    press(page, "Not a heart")
    expect(page.locator("#title")).to_have_text("B02 · <b>drug")
    open_heart(page, review, "B03")
    press(page, "Missed heart")
    page.mouse.click(*on_screen(page, [(192 + 96, 80)])[0])
    expect(page.locator("#title")).to_contain_text("B03, heart 2")
    page.goto("about:blank")
    review.process.kill()

    def check():
        rows = [one for one in review.rows("wells.csv") if one["well"] > "B01"]
        found = [(one["well"], round(float(one["heart_rate_bpm"] or 0), -1)) for one in rows]
        assert found == [("B02", 140), ("B03", 100), ("B03", 0)]
        assert [one["reviewed"] for one in rows] == ["corrected", "", "corrected"]

    start(home / "out").end()
    check()
    for well in ("B02", "B03"):  # as a new release does
        shutil.rmtree(home / "out" / well)
    stavos.screen(home / "plate", home / "out", plate_map=home / "map.csv")
    check()


def test_a_second_tab_follows_and_overwrites_nothing(page, browser, start, home):
    open_heart(page, review := start(home / "out"), "A01")
    with watched_page(browser, review.link) as second:
        open_heart(second, review, "A01")
        second.route("**/status", lambda route: route.abort())
        page.keyboard.press("x")
        page.keyboard.type("bubble\n")
        eventually(lambda: (home / "out/review.csv").exists())
        press(second, "Accept")
        expect(second.get_by_role("alert")).to_contain_text("another tab")
        expect(second.locator("#progress")).to_have_text("1 of 7 reviewed")
        assert [one["action"] for one in review.rows("review.csv")] == ["exclude"]
        second.locator("[data-do=close]").click()
        second.locator(".card", has_text="B01").click()
        press(second, "Accept")
        expect(page.locator("#progress")).to_have_text("2 of 7 reviewed")
    review.end()
    vehicle = next(one for one in review.rows("groups.csv") if one["compound"] == "DMSO")
    assert vehicle["embryo_count"] == "2"


def test_without_the_recordings(page, start, home):
    (home / "plate/A01.avi").unlink()
    page.goto((review := start(home / "out")).link)
    page.locator(".card", has_text="A01").click()
    expect(page.locator("#why-not")).to_contain_text("no longer at hand")
    expect(page.get_by_role("button", name="Ventricle")).to_be_disabled()
    expect(page.locator(".stage polygon.ventricle")).to_be_visible()
    press(page, "Exclude…")
    page.keyboard.type("bubble\n")
    expect(page.locator("#progress")).to_have_text("1 of 7 reviewed")
    review.end()
    assert review.rows("wells.csv")[0]["excluded"] == "bubble"
