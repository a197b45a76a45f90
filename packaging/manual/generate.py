"""generate.py BOTHY PREFIX SHARE writes the manual pages and completions below SHARE."""

import os
import sys
import time
from pathlib import Path

import commands
import completions
import man


def main() -> None:
    bothy, prefix, share = sys.argv[1:]
    top = commands.read(bothy)
    built = time.gmtime(float(os.environ.get("SOURCE_DATE_EPOCH") or Path(bothy).stat().st_mtime))
    footer = f'{time.strftime("%Y-%m-%d", built)} "{commands.ask(bothy, "--version").strip()}"'
    files = {
        "bash-completion/completions/bothy": completions.bash(top),
        "fish/vendor_completions.d/bothy.fish": completions.fish(top),
        # Debian keeps site-functions for what is not from a package.
        f"zsh/{'vendor-completions' if prefix == '/usr' else 'site-functions'}/_bothy": (
            completions.zsh(top)
        ),
        **{f"man/man1/{name}": text for name, text in man.pages(top, footer, prefix)},
    }
    for name, text in files.items():
        path = Path(share, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
