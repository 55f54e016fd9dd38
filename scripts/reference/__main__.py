"""Writes docs/reference/ from the code. `make docs` runs it; --check only names the stale pages.

It reads the built command's help, the stub of the planning module, and the sources. It imports
none of them, so it needs no torch.
"""

import os
import sys
from pathlib import Path

from scripts.reference import device_files, options, python_api, results
from scripts.reference.markdown import ROOT

NOTICE = "<!-- Written by `make docs` from the code. Edit the code, not this page. -->"


def main() -> int:
    command = Path(os.environ.get("MESHWRIGHT_COMMAND", ROOT / "build" / "meshwright"))
    pages = {
        "options.md": options.page(command),
        "json.md": results.page(),
        "device-files.md": device_files.page(),
        "python-planning.md": python_api.planning_page(),
        "python-running.md": python_api.running_page(),
    }
    status = 0
    for name, blocks in pages.items():
        path = ROOT / "docs" / "reference" / name
        text = "\n\n".join([NOTICE, *(block.strip() for block in blocks)]) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            print(f"docs/reference/{name} is stale: run make docs", file=sys.stderr)
            status = 1
    return status


sys.exit(main())
