"""A robot's loop: submit each well as it is filmed, go on imaging, and collect at the end.

python examples/robot.py HOST:PORT FOLDER OUT
"""

import hashlib
import platform
import sys
from pathlib import Path

from stavos.client import Client


def request_id(*paths: Path) -> str:
    """The same after a restart, and another for any other file, or for one written anew."""
    states = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr((platform.node(), states)).encode()).hexdigest()


address, folder, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
layout, videos = folder / "layout.csv", sorted(folder.glob("*.avi"))
with Client(address) as client:
    # With request ids, a robot that restarts gets its first screen and jobs back. The first well
    # tells this plate from the next one that is filmed into the same folder.
    plate_id = request_id(layout, videos[0])
    screen = client.create_screen(folder.name, plate_map=layout, request_id=plate_id)
    for video in videos:
        well_id = screen.id + request_id(video)
        client.submit(video, screen=screen, well=video.stem, request_id=well_id)
    client.save_screen(screen, out)
    print(client.table(screen, "wells")[["well", "status", "heart_rate_bpm", "ef_percent"]])
