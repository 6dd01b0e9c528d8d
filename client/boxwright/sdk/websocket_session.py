"""WebSockets to the gateway. Only the asynchronous transport has them, so both kinds of client use this session."""

import aiohttp

from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.errors import UnreachableError
from boxwright.sdk.requests import Request, status_error


class WebSocketSession(AsyncSession):
    async def websocket(self, request: Request) -> aiohttp.ClientWebSocketResponse:
        target, _ = request.encode(await self.namespace())
        connections = await self._connect()
        try:
            return await connections.websocket(target, {"Authorization": f"Bearer {self._token}"})
        except aiohttp.WSServerHandshakeError as error:
            message = f"the gateway refused the connection with HTTP {error.status}"
            raise status_error(request.operation, error.status, message) from None
        except (aiohttp.ClientError, OSError) as error:
            raise UnreachableError(f"cannot reach {connections.server}: {error}", operation=request.operation) from None
