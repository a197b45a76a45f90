"""The official MCP client, on `bothy mcp`. Without BOTHY_URL it needs no server."""

import asyncio
import os

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


async def main() -> None:
    bothy = StdioServerParameters(command="bothy", args=["mcp"], env=dict(os.environ))
    async with Client(bothy) as client:
        await client.call_tool("write", {"path": "hello.py", "content": "print(6 * 7)"})
        result = await client.call_tool("exec", {"command": "python3 hello.py"})
    text = "".join(block.text for block in result.content if isinstance(block, TextContent))
    if result.is_error:
        raise SystemExit(text)
    print(text, end="")


asyncio.run(main())
