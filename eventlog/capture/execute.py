"""A command in a container, as `kubectl exec` runs it: its channels in one WebSocket, and no input.

`kubernetes.stream` is not used. It would drop --as, and make a connection by its own rules for TLS and
proxies.
"""

import base64
import os
from collections.abc import Callable, Sequence
from io import BufferedReader
from socket import socket
from typing import cast

import urllib3
from msgspec import Struct
from websocket import ABNF, WebSocket, WebSocketException, WebSocketTimeoutException

from fleetlog.eventlog.capture.api import MAX_MESSAGE_LENGTH, NoReply, Silent
from fleetlog.eventlog.objects.decode import decode

PROTOCOLS = "v5.channel.k8s.io, v4.channel.k8s.io"
_OUTPUT, _ERRORS, _STATUS = b"\1", b"\2", b"\3"


class Exit(Struct, frozen=True):
    succeeded: bool
    errors: str  # The end of its standard error. If that is empty, the runtime's words.


class _Status(Struct, frozen=True):
    status: str = ""
    message: str = ""


def exec_query(container: str, command: Sequence[str]) -> list[tuple[str, str]]:
    words = [("command", word) for word in command]
    return [("container", container), ("stdout", "true"), ("stderr", "true"), *words]


def upgrade_headers() -> dict[str, str]:
    return {
        "Accept": "*/*",  # Before 1.30 this reaches the kubelet, which refuses to answer in JSON.
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        "Sec-WebSocket-Protocol": PROTOCOLS,
    }


def follow(upgraded: urllib3.BaseHTTPResponse, write: Callable[[bytes], object]) -> Exit:
    """Pass the command's output on until it exits. Only a status proves that the output is whole."""
    frames = WebSocket()
    frames.sock = cast(socket, _Upgraded(upgraded))
    errors = status = b""
    while (message := _next_message(frames, ending=bool(status))) is not None:
        channel, data = message[:1], message[1:]
        if channel == _OUTPUT:
            write(data)
        elif channel == _ERRORS:
            errors = (errors + data)[-MAX_MESSAGE_LENGTH:]
        elif channel == _STATUS:
            status = data
    if not status:
        raise NoReply("The connection broke before the command had ended.", "Try again.")
    ended = decode(status, _Status, "the status of a command")
    said = errors.decode(errors="replace").strip() or ended.message[:MAX_MESSAGE_LENGTH]
    return Exit(ended.status == "Success", said)


def _next_message(frames: WebSocket, *, ending: bool) -> bytes | None:
    """None at the end, however that came."""
    try:
        opcode, data = frames.recv_data()
    except WebSocketTimeoutException as error:
        if ending:
            return None
        raise Silent("The command sent nothing in time.", "Try again, or raise --request-timeout.") from error
    except (WebSocketException, OSError):
        return None
    return None if opcode == ABNF.OPCODE_CLOSE else data


class _Upgraded:
    """The connection as a socket. It reads through the reply's buffer, which may hold the first frames."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        wire: socket = response.connection.sock  # type: ignore[union-attr]
        buffered: BufferedReader = response._fp.fp  # type: ignore[attr-defined]
        self.recv, self.send = buffered.read1, wire.send
        self.gettimeout, self.close = wire.gettimeout, response.close
