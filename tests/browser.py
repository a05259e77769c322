"""Real browsers, which ask nothing of the network."""

import json
import socket
import subprocess
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from tests.processes import eventually, program

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)


@contextmanager
def watched_page(browser, allowed, width=1280):
    """It must raise no error, and load nothing but what starts as `allowed` does."""
    page, faults, requests = browser.new_page(viewport={"width": width, "height": 860}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert not faults and all(url.startswith((allowed, "data:")) for url in requests)


@contextmanager
def firefox():
    """A function that sends a command of Firefox's own remote protocol.

    Playwright needs its own build.
    """
    with TemporaryDirectory() as profile, socket.socket() as connection:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        # All that it would fetch by itself goes to a proxy that is not there.
        settings = {
            "marionette.port": port,
            "network.proxy.type": 1,
            "network.trr.mode": 5,
            "network.dns.disabled": True,
        }
        for kind in ("http", "ssl"):
            settings |= {f"network.proxy.{kind}": "127.0.0.1", f"network.proxy.{kind}_port": 9}
        with open(f"{profile}/user.js", "w") as file:
            file.writelines(
                f'user_pref("{name}", {json.dumps(one)});\n' for name, one in settings.items()
            )
        command = [program("firefox-esr"), "--headless", "--marionette", "--profile", profile]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                eventually(lambda: connection.connect_ex(("127.0.0.1", port)) == 0)
                stream = connection.makefile("rb")

                def receive():
                    return json.loads(
                        stream.read(int(b"".join(iter(lambda: stream.read(1), b":"))))
                    )

                def send(name, **arguments):
                    message = json.dumps([0, 0, f"WebDriver:{name}", arguments]).encode()
                    connection.sendall(b"%d:%s" % (len(message), message))
                    *_, error, answer = receive()
                    assert not error, error
                    return answer.get("value")

                receive()
                send("NewSession")
                yield send
            finally:
                process.terminate()
