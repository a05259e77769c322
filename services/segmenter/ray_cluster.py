"""Start a private local Ray, or join a cluster.

By default Ray asks cloud metadata addresses, points a socket at a public resolver, and listens on
every interface. Each setting here stops one of those, so none may be dropped.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from stavos.networks.backend import Backend, Models
from stavos.networks.loading import load_model


def _set_environment(home: Path, private: bool) -> None:
    """Before Ray is imported. A bootstrap file in HOME is what stops the metadata look-up."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["HOME"] = str(home)
    if private:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)


@contextmanager
def connected(address: str, cpus: int) -> Iterator[None]:
    """`address` is `local`, or that of a cluster on one of whose nodes this process runs."""
    # A socket's path has at most 103 bytes on macOS, whose own temporary folder takes half of them.
    short = "/tmp" if os.name == "posix" else None
    with TemporaryDirectory(prefix="stavos-", dir=short, ignore_cleanup_errors=True) as home:
        _set_environment(Path(home), address == "local")
        import ray
        from ray import serve

        if address == "local":
            ray.init(
                address="local",
                include_dashboard=False,
                _node_ip_address="127.0.0.1",
                resources={"TPU": 0},
                num_cpus=cpus,
                object_store_memory=1_000_000_000,
                log_to_driver=False,
                _temp_dir=home,
            )
        else:
            ray.init(address=address, log_to_driver=False)
        try:
            serve.start(proxy_location="Disabled")
            yield
        finally:
            ray.shutdown()


@contextmanager
def ray_backend(address: str, models: Models, most_replicas: int) -> Iterator[Backend]:
    if address == "local" and models.device == "cpu":
        load_model(models.heart)  # a bad model gets its one line here, not a replica's traceback
    if models.heart != "compact":
        models = replace(models, heart=str(Path(models.heart).absolute()))
    with connected(address, most_replicas):
        from ray import serve

        from .ray_replica import RayBackend, replicas

        application = replicas(models, 1, most_replicas, private=address == "local")
        yield RayBackend(serve.run(application, name="stavos", route_prefix=None))
