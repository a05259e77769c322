"""The reports that get mailed, in real browsers."""

from dataclasses import replace

import numpy as np
import pytest

import stavos
from stavos.experiments.comparison import compare_wells
from stavos.experiments.plate import ROWS, Place, Plate, PlateMap, Treatment, WellResult
from stavos.phantom.film import Phantom, film, write_video
from stavos.reports.screen import render_screen
from stavos.results import Status, Summary
from stavos.storage.output import write_files
from tests.browser import firefox, watched_page
from tests.processes import eventually

expect = pytest.importorskip("playwright.sync_api").expect
BASE = Phantom(seed=7, length_s=8, width_px=192, height_px=160, radius_px=28)
DOSES = 0, 0.125, 1.25, 12.25, 125, 1250


@pytest.fixture
def page(browser):
    with watched_page(browser, "file:") as opened:
        yield opened


def analysed(folder, **changes):
    drawn = film(replace(BASE, **changes))
    write_video(folder / "heart.mkv", drawn.frames, drawn.times_s)
    stavos.analyze(folder / "heart.mkv", folder / "out")
    return (folder / "out/report.html").as_uri()


def screen(folder, wells, treatments=()):
    plate = Plate("plate", tuple(wells), PlateMap(tuple(treatments), dose_unit="µM"))
    write_files(folder, render_screen(plate, compare_wells(plate)))
    for one in wells:
        (folder / one.place.name).mkdir()
        (folder / one.place.name / "report.html").write_text(f"<h1>{one.place.name}</h1>")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """Two loops of a 384-well plate. The drug's effect has no plateau."""
    rng, wells, treatments = np.random.default_rng(0), [], []
    for row, column in np.ndindex(16, 24):
        well, dose = f"{ROWS[row]}{column + 1:02}", DOSES[column % 6]
        treatments.append(Treatment(well, *(("drug", dose) if dose else ("DMSO", 0, "vehicle"))))
        for loop in (1, 2):
            rate, ef = rng.normal(140, 3), rng.normal(45 - dose / 60, 1)
            volumes = {"edv_px3": 1e6, "sv_px3": 1e4 * ef, "edv_nl": 1.0, "sv_nl": ef / 100}
            summary = Summary(Status.BEATING, "", heart_rate_bpm=rate, ef_percent=ef, **volumes)
            wells.append(WellResult(Place(f"{well}_LO{loop}", well, loop=loop), "", "", summary))
    return screen(tmp_path_factory.mktemp("plate"), wells, treatments)


def frame(page):
    return int(page.locator(".stage").get_attribute("data-frame"))


def test_a_recordings_page_has_stills_steps_and_each_event(page, tmp_path):
    page.goto(analysed(tmp_path, condition="pause"))
    expect(page.locator(".stills figcaption")).to_have_text(["End-diastole", "End-systole"])
    full, empty = (one.bounding_box() for one in page.locator(".stills polygon.ventricle").all())
    assert empty["width"] * empty["height"] < 0.85 * full["width"] * full["height"]
    expect(page.locator(".stills polygon.atrium")).to_have_count(2)
    page.get_by_role("button", name="Pause", exact=True).click()
    first = frame(page)
    page.wait_for_timeout(200)
    page.get_by_label("Next frame").click()
    page.get_by_label("Frame before").click()
    assert frame(page) == first
    page.get_by_role("button", name="pause, from").click()
    page.get_by_label("Next frame").click()
    assert 3 * 15 < frame(page) < 7 * 15
    assert page.get_by_alt_text("M-mode").evaluate("image => image.naturalWidth") > 400
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.locator(".chart text").first.bounding_box()["height"] >= 12
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_standing_ventricle_is_drawn_flat_beside_its_atrial_rate(page, tmp_path):
    page.goto(analysed(tmp_path, seed=1, ef_percent=0.01, length_s=4))
    expect(page.get_by_role("row", name="Atrial rate")).to_contain_text("bpm")
    chart = page.locator(".chart > svg").first
    assert (
        chart.locator("polyline").first.bounding_box()["height"]
        < chart.bounding_box()["height"] / 4
    )


def test_a_gap_has_a_sentence_and_no_dots(page, tmp_path):
    page.goto(analysed(tmp_path, condition="gap"))
    expect(page.locator("p").first).to_contain_text("Frames are missing")
    dots = page.locator("#traces circle").evaluate_all(
        "all => all.map((one) => parseFloat(one.getAttribute('cx')))"
    )
    assert len(dots) > 10 and not [one for one in dots if 41.5 < one < 60]


def test_back_and_forward_keep_the_well_the_metric_and_the_loop_together(page, plate):
    page.goto(plate)
    page.click("[data-name=B02_LO1]")
    expect(page.locator("#well")).to_be_in_viewport(ratio=0.9)
    page.select_option("#metric", "ef_percent")
    page.click("[data-name=A07_LO1]")
    page.go_back()
    expect(page.locator("#chosen")).to_have_text("B02_LO1 · drug 0.125 µM")
    expect(page.frame_locator("#well").locator("h1")).to_have_text("B02_LO1")
    page.go_back()
    expect(page.locator("#metric")).to_have_value("heart_rate_bpm")
    page.go_forward()
    expect(page.locator("#metric")).to_have_value("ef_percent")
    assert float(page.locator("[data-name=A01_LO1]").inner_text()) < 60
    page.select_option("#loop", "2")
    expect(page.frame_locator("#well").locator("h1")).to_have_text("B02_LO2")


def test_back_in_firefox(plate):
    with firefox() as send:

        def run(script):
            return send("ExecuteScript", script=script, args=[])

        def shows(well, metric):
            script = (
                "const at = (id) => document.getElementById(id); "
                "return [at('chosen').textContent, at('metric').value]"
            )
            eventually(lambda: (now := run(script))[0].startswith(well) and now[1] == metric)

        send("Navigate", url=f"{plate}#metric=ef_percent")
        for well in ("B02_LO1", "A07_LO1"):
            run(f"document.querySelector('[data-name={well}]').click()")
            shows(well, "ef_percent")
        send("Back")
        shows("B02_LO1", "ef_percent")
        send("SwitchToFrame", id=0)
        eventually(lambda: run("return document.body?.textContent") == "B02_LO1")
        send("SwitchToFrame", id=None)
        send("Navigate", url="about:blank")
        send("Back")
        shows("B02_LO1", "ef_percent")


def test_hits_vehicles_doses_and_units(page, plate):
    page.goto(f"{plate}#metric=ef_percent")
    expect(page.get_by_role("button", name="A01_LO1, DMSO 0 µM")).to_contain_class("control")
    expect(page.get_by_role("button", name="A06_LO1, drug 1250 µM")).to_contain_class("hit")
    expect(page.locator("[data-name=A02_LO1]")).not_to_contain_class("hit")
    assert {"12.25", "1250"} <= set(page.locator("#hits td:nth-child(2)").all_text_contents())
    expect(page.locator(".curve", has_text="Ejection fraction").first).to_contain_text("EC50")
    assert (
        "px³" not in page.locator("body").inner_text()
        and "(nl)" in page.locator("#metric").inner_text()
    )
    page.locator("#hits tr.hit a", has_text="A06_LO2").first.click()
    expect(page.frame_locator("#well").locator("h1")).to_have_text("A06_LO2")


def is_cut(page):
    return page.locator("#plate button").evaluate_all(
        "all => all.some((one) => one.scrollWidth > one.clientWidth)"
    )


def test_in_print_and_on_a_phone(page, plate):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(plate)
    assert not is_cut(page) and page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator(".curve text").first.bounding_box()["height"] >= 12
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    last = page.locator("[data-name=P24_LO1]")
    assert last.bounding_box()["x"] + last.bounding_box()["width"] <= 700 and not is_cut(page)
    expect(last).to_have_css("print-color-adjust", "exact")


def test_long_names_are_shown_whole(page, tmp_path):
    names = [f"2027-01-04_zebrafish_72hpf_verapamil_series_fish_{number}" for number in range(12)]
    summary = Summary(Status.BEATING, "", heart_rate_bpm=140.0)
    page.goto(screen(tmp_path, [WellResult(Place(one), one, "", summary) for one in names]))
    expect(page.locator("#plate button")).to_have_text([f"{one}: 140" for one in names])
    assert not is_cut(page)
