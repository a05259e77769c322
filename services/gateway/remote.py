"""A stage in another process."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from stavos.errors import OverloadedError, StavosError
from stavos.serving.calls import JOB_ID_KEY, current_call
from stavos.serving.connection import Credentials, open_channel, our_errors

#: Far above the largest recording's time in any stage.
_DEADLINE_S = 1800.0


class RemoteStage:
    def __init__(self, service: str, address: str, credentials: Credentials) -> None:
        channel = open_channel(address, credentials)
        stubs = import_module(f"stavos.v1.{service}_pb2_grpc")
        self._stub = getattr(stubs, f"{service.title()}ServiceStub")(channel)
        self._health = health_pb2_grpc.HealthStub(channel)
        self._service, self._credentials = service, credentials

    def __call__(self, method: str, request: Any) -> Any:
        self._await_service()
        call, unsent = current_call(), []

        def guarded(requests: Iterator[Any]) -> Iterator[Any]:
            try:
                yield from requests
            except StavosError as error:  # gRPC would hide it behind a cancelled call
                unsent.append(error)
                raise

        metadata = (*self._credentials.metadata, (JOB_ID_KEY, call.job_id))
        request = guarded(request) if isinstance(request, Iterator) else request
        pending = getattr(self._stub, method).future(request, _DEADLINE_S, metadata)
        try:
            while True:
                try:
                    with our_errors():
                        return pending.result(0.25)
                except grpc.FutureTimeoutError:
                    call.check()
        finally:
            pending.cancel()
            if unsent:
                raise unsent[0]

    def _await_service(self) -> None:
        """A service that is down already is no recording's fault; one that dies later may be."""
        try:
            answer = self._health.Check(
                health_pb2.HealthCheckRequest(), timeout=3, wait_for_ready=True
            )
        except grpc.RpcError:
            answer = None
        if answer is None or answer.status != health_pb2.HealthCheckResponse.SERVING:
            raise OverloadedError(f"the {self._service} service is not ready")
