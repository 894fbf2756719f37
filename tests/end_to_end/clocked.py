"""The CLI, with the time read from the file `clock` in the project: `clocked.py -C DIR ...`."""

import sys
from datetime import datetime
from functools import partial
from pathlib import Path

from mailcall import Project
from mailcall.cli import main

if __name__ == "__main__":
    file = Path(sys.argv[2], "clock")
    load = partial(Project.load.__func__, clock=lambda: datetime.fromisoformat(file.read_text()))
    Project.load = classmethod(load)
    main()
