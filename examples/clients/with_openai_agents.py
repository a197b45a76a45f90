"""An OpenAI agent mends a program, with the SDK's own shell and patch tools.

The SDK's client for Cloudflare's bridge works with bothy as it is.
"""

import asyncio
import os

from agents import RunConfig, Runner
from agents.extensions.sandbox.cloudflare import (
    CloudflareSandboxClient,
    CloudflareSandboxClientOptions,
)
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Filesystem, Shell
from agents.sandbox.entries import File


async def main() -> None:
    agent: SandboxAgent[None] = SandboxAgent(
        name="Mender",
        model=os.environ["OPENAI_MODEL"],
        default_manifest=Manifest(entries={"hello.py": File(content=b"print(6 + 7)\n")}),
        capabilities=[Shell(), Filesystem()],  # exec_command, and apply_patch
    )
    bothy = SandboxRunConfig(
        client=CloudflareSandboxClient(),
        options=CloudflareSandboxClientOptions(
            worker_url=os.environ["BOTHY_URL"], api_key=os.environ["BOTHY_API_KEY"]
        ),
    )
    task = "hello.py should print 6 times 7. Mend it, run it, and say what it printed."
    result = await Runner.run(agent, task, run_config=RunConfig(sandbox=bothy))
    print(result.final_output)


asyncio.run(main())
