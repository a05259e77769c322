"""What the review server lets in and out, and results of a single recording."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

import stavos
from stavos.imaging.geometry import axes
from stavos.outlines.writing import polygon_of


def ask(review, path, sent=None, **headers):
    """`path` follows the link, unless it starts with a slash."""
    link = urlsplit(review.link)
    connection = http.client.HTTPConnection(link.netloc)
    body = None if sent is None else json.dumps(sent)
    address = path if path.startswith("/") else link.path + path
    connection.request(
        "POST" if body else "GET", address, body, {"Content-Type": "application/json"} | headers
    )
    with connection.getresponse() as answer:
        return answer.status, answer.read()


def decision(action, **more):
    return {"action": action, "recording": 0, "heart": 1, "seen": 0} | more


def test_only_its_own_link_opens_it(start, home):
    review = start(home / "out")
    assert urlsplit(review.link).hostname == "127.0.0.1" and ask(review, "hearts")[0] == 200
    refused = [
        ask(review, "/"),
        ask(review, "/hearts"),
        ask(review, f"/{'a' * 32}/hearts"),
        ask(review, "hearts", Host="rebound.example"),
        ask(review, "decide", decision("accept"), Origin="http://other.example"),
        ask(review, "decide", decision("accept"), Origin="null"),
    ]
    assert {status for status, _ in refused} == {403}

    (home / "out/A01/mmode.png").unlink()
    (home / "out/A01/mmode.png").symlink_to(home / "map.csv")
    for path in (
        "../map.csv",
        "%2e%2e/map.csv",
        "wells.csv",
        "0/1/mmode.png",
        "99/1/glance",
        "0/frames/999.jpg",
    ):
        status, content = ask(review, path)
        assert status in (400, 404) and b"DMSO" not in content

    slips = [
        [],
        decision("explode"),
        decision("exclude", reason=" "),
        decision("undo"),
        decision("correct", points=[[1, 1], [2, 2], [3, 3]]),
        decision("correct", points=[[1, 1], [50, 2], [3, 50]], frame=9999),
        decision("correct", points=[[1, 1], [50, 2], [3, None]]),
    ]
    assert {ask(review, "decide", one)[0] for one in slips} == {400}
    assert not list(home.glob("out/review*"))


def test_one_recordings_correction_keeps_its_gifs_and_holds_when_it_is_analysed_again(
    start, small, small_video, tmp_path
):
    stavos.analyze(small_video, tmp_path, media=True)
    frame = int(small.masks.sum((1, 2)).argmax())
    points = polygon_of(small.masks[frame])
    points = points.mean(0) + 0.8 * (points - points.mean(0))
    review = start(tmp_path)
    assert ask(review, "decide", decision("correct", frame=frame, points=points.tolist()))[0] == 200
    review.end()
    corrected = json.loads((tmp_path / "summary.json").read_text())["edd_px"]
    assert (
        corrected == pytest.approx(0.8 * axes(small.masks[frame])[1], rel=0.08)
        and (tmp_path / "overlay.gif").exists()
    )
    assert stavos.analyze(small_video, tmp_path).summary.edd_px == corrected


def test_a_folder_with_no_results_is_refused(run, tmp_path):
    status, _, errors = run("review", tmp_path, "--no-browser")
    assert (status, "holds no results" in errors) == (2, True)


def test_teaching_scores_on_hearts_that_it_left_out(start, home, run):
    pytest.importorskip("torch")
    review = start(home / "out")
    for recording in range(3):
        assert ask(review, "decide", decision("accept", recording=recording))[0] == 200
    status, printed, errors = run("train", home / "out", "--out", home / "model", "--steps", 3)
    header, row, *_ = printed.splitlines()
    assert (status, header, "A03:" in errors) == (0, "left out,IoU before,IoU after", False)
    name, before, after = row.split(",")
    assert (name, float(before)) == ("A03", 1) and 0.85 < float(after) < 1
    assert (home / "model/finder.onnx").exists()
