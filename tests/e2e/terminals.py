"""A terminal's client, on the `websockets` library."""

import json
import time
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from harness import WAIT


class Terminal:
    def __init__(self, sandbox, headers=None, **query):
        server = sandbox.server
        self.socket = connect(
            f"ws://{server.address}:{server.port}{sandbox.path}/pty?{urlencode(query)}",
            additional_headers={"Authorization": f"Bearer {server.key}", **(headers or {})},
            proxy=None,
            close_timeout=1,
        )
        self.output = bytearray()
        self.messages = []
        self.close_code = None
        self.until(lambda: self.messages)
        self.replay = bytes(self.output)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def until(self, condition):
        deadline = time.monotonic() + WAIT
        while not condition():
            assert self.close_code is None, (self.output[-2000:], self.messages)
            try:
                frame = self.socket.recv(deadline - time.monotonic())
            except ConnectionClosed as closed:
                self.close_code = closed.rcvd.code if closed.rcvd else 1006
                continue
            if isinstance(frame, bytes):
                self.output += frame
            else:
                self.messages.append(json.loads(frame))

    def type(self, text):
        self.socket.send(text.encode())

    def control(self, **message):
        self.socket.send(json.dumps(message))

    def expect(self, text):
        self.until(lambda: text.encode() in self.output)

    def finish(self):
        """Reads to the end, and returns the last control message."""
        self.until(lambda: self.close_code)
        return self.messages[-1]
