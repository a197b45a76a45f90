#!/usr/bin/env python3
"""embed.py [--below DIR] NAME FILE... prints the C table NAME (see base/embedded.h) of the files.

Each is named by its path below the last directory called DIR, or else by its last part.
"""

import sys
from pathlib import Path


def main(args: list[str]) -> None:
    below, (name, *paths) = (args[1], args[2:]) if args[0] == "--below" else ("", args)
    print('#include "base/embedded.h"')
    print(f"const struct embedded_file {name}[] = {{")
    for path in paths:
        data = Path(path).read_bytes()
        escaped = "\\x" + data.hex("|").replace("|", "\\x") if data else ""
        short = path.rpartition(f"{below}/")[2]
        print(f'{{ "{short}", "{escaped}", {len(data)} }},')
    print("{ 0 } };")


if __name__ == "__main__":
    main(sys.argv[1:])
