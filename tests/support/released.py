"""The project behind the ledgers that releases have written, and what it is asked about them."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "ledger" / "released"
REPORT = "daily"
NOW = datetime(2025, 3, 5, 10, tzinfo=UTC)


def install(folder, smtp):
    shutil.copytree(RELEASED / "project", folder, dirs_exist_ok=True)
    settings = folder / "mailcall.toml"
    settings.write_text(settings.read_text().replace("smtp://127.0.0.1", smtp.url))
    return folder


def answers(project):
    runs = project.runs()
    said = {
        "runs": runs,
        **{run.period: project.deliveries(REPORT, period=run.period) for run in runs},
        **{who: project.explain(who) for who in ("ann", "bob", "cy", "fay")},
        "as sent": [project.preview_sent(REPORT, "ann", period=run.period) for run in runs],
        "audit": project.audit(),
        "suppressions": project.suppressions(),
        "tokens": project.tokens(),
    }
    return {name: [each.model_dump(mode="json") for each in rows] for name, rows in said.items()}
