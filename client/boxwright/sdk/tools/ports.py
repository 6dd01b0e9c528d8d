"""The tool that gives a server in a box an address."""

import json

from pydantic import Field

from boxwright.sdk.tools.tool import BoxArguments, Context, Reply, ToolError, tool


class ExposePort(BoxArguments):
    port: int = Field(ge=1, le=65535, description="Of an HTTP server in the box.")
    public: bool = Field(False, description="Open it to anyone, for as long as the box lives, if the user allows that.")


@tool
async def expose_port(context: Context, arguments: ExposePort) -> Reply:
    """Get a URL at which the user can reach a web server in a box. It works for an hour, for whoever has it."""
    if arguments.public and not context.policy.public_ports:
        suggestion = "Leave `public` out, and give the user the private link."
        raise ToolError("the user has not allowed public ports", code="permission_denied", suggestion=suggestion)
    box = await context.box(arguments.box)
    tunnel = await box.expose(arguments.port, public=arguments.public)
    listening = any(each.port == arguments.port and each.protocol == "TCP" for each in await box.ports())
    return json.dumps(tunnel.model_dump(mode="json", include={"url", "expires_at"}) | {"listening": listening})


TOOLS = [expose_port]
