"""The checks on an open WebSocket, which can outlive the credential of its handshake."""

import time

from starlette import status
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive, Send

from demo.auth.principal import Principal
from demo.server.security import get_max_body_bytes

REAUTHENTICATION_INTERVAL_SECONDS = 5.0


class WebSocketGuard:
    """ASGI callables that close a WebSocket after an oversized message, or once its identity has changed."""

    def __init__(
        self, connection: HTTPConnection, principal: Principal, receive: Receive, send: Send
    ) -> None:
        self._connection = connection
        self._principal = principal
        self._receive = receive
        self._send = send
        self._authenticated_at = time.monotonic()
        self._is_closed = False

    async def receive(self) -> Message:
        """Return the next message, or a disconnect event if it violates a check."""
        message = await self._receive()
        if message["type"] != "websocket.receive":
            return message
        max_bytes = get_max_body_bytes(self._principal)
        if len(message.get("bytes") or (message.get("text") or "").encode()) > max_bytes:
            return await self._close(status.WS_1009_MESSAGE_TOO_BIG, f"The limit is {max_bytes:,} bytes.")
        if not await self._is_identity_current():
            return await self._close(status.WS_1008_POLICY_VIOLATION, "The login or API key has ended.")
        return message

    async def send(self, message: Message) -> None:
        """Send `message`, unless this guard has closed the WebSocket."""
        if not self._is_closed:
            await self._send(message)

    async def _is_identity_current(self) -> bool:
        if time.monotonic() - self._authenticated_at < REAUTHENTICATION_INTERVAL_SECONDS:
            return True
        identity = await self._principal.context.auth_backend.authenticate_request(self._connection)
        self._authenticated_at = time.monotonic()
        return identity.login == self._principal.login and identity.role >= self._principal.role

    async def _close(self, code: int, reason: str) -> Message:
        await self.send({"type": "websocket.close", "code": code, "reason": reason})
        self._is_closed = True
        return {"type": "websocket.disconnect", "code": code, "reason": reason}
