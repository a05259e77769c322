import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from stavos.client import Client
from stavos.embedded import LocalStages
from stavos.heart.analysis import examine
from stavos.recordings import open_recording
from stavos.settings import Settings
from tests.processes import STAGES, eventually, free_address, program

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_the_alert_rules():
    subprocess.run(
        [program("promtool"), "test", "rules", DEPLOY / "prometheus" / "rules.test.yml"], check=True
    )


def test_every_query_names_metrics_that_a_running_screen_exports(servers, small_video, tmp_path):
    targets = {name: free_address() for name in (*STAGES, "gateway")}
    _, options = servers.stages(**{name: ("--metrics-listen", targets[name]) for name in STAGES})
    gateway = servers.serve(
        "gateway", "--metrics-listen", targets["gateway"], "--workers", 1, *options
    ).ready()
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    config |= {
        "global": {"scrape_interval": "500ms"},
        "rule_files": [str(DEPLOY / "prometheus" / "rules.yml")],
    }
    config["scrape_configs"][0]["static_configs"] = [{"targets": list(targets.values())}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = free_address()
    flags = f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"
    servers.run([program("prometheus"), *flags, f"--web.listen-address={address}"], address).ready()

    def query(text):
        url = f"http://{address}/api/v1/query?{urlencode({'query': text})}"
        with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
            return json.load(response)["data"]["result"]

    def all_are_scraped():
        with suppress(URLError):  # while Prometheus starts
            return len(query("up == 1")) == 5

    eventually(all_are_scraped)
    with Client(gateway.address) as client:
        screen = client.create_screen()
        jobs = [
            client.submit(small_video, screen=screen, well=f"A{well}", media=True)
            for well in range(1, 9)
        ]
        client.wait(jobs[-1])
    eventually(lambda: query('stavos_verdicts_total{status="beating"} == 8'))
    passes = []

    class Counting(LocalStages):
        def segment(self, crop):
            tracking, model_sha256 = super().segment(crop)
            passes.append(tracking.key_frame_count)
            return tracking, model_sha256

    examine(Counting(), open_recording(small_video), Settings())
    assert len(passes) >= 2  # both chambers
    assert max(passes) <= 45
    eventually(lambda: query(f"stavos_frames_segmented_total == 8 * {sum(passes)}"))
    assert query('max_over_time(stavos_screen_jobs{progress="left"}[5m]) > 0')
    assert query("max_over_time(stavos_queue_depth[5m]) > 0")
    assert len(query("count by (instance) (stavos_requests_total)")) == 5

    panels = json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]
    (group,) = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"]
    for one in [*(target for panel in panels for target in panel["targets"]), *group["rules"]]:
        query(one["expr"])
        assert all(query(name) for name in re.findall(r"stavos_\w+", one["expr"])), one["expr"]
    assert jobs[0].id not in json.dumps(query('{__name__=~"stavos_.*"}'))
