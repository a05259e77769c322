"""A robot's loop: submit each well as it is filmed, go on imaging, and collect at the end.

python examples/robot.py HOST:PORT FOLDER OUT
"""

import sys
from pathlib import Path

from stavos.client import Client

address, folder, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
with Client(address) as client:
    # With request ids, a robot that restarts gets its first screen and jobs back.
    screen = client.create_screen(
        folder.name, plate_map=folder / "layout.csv", request_id=folder.name
    )
    for video in sorted(folder.glob("*.avi")):
        client.submit(
            video, screen=screen, well=video.stem, request_id=f"{folder.name}/{video.stem}"
        )
    client.save_screen(screen, out)
    print(client.table(screen, "wells")[["well", "status", "heart_rate_bpm", "ef_percent"]])
