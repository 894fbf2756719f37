"""Invent hourly metrics. `python make_data.py 2026-12-25` pretends that today is that day."""

import json
import math
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

REQUESTS_AN_HOUR = {"search": 5200, "accounts": 2100, "checkout": 900, "exports": 150}

today = datetime.fromisoformat(sys.argv[1]).date() if sys.argv[1:] else datetime.now(UTC).date()
start = datetime(today.year, today.month, today.day, tzinfo=UTC) - timedelta(days=3)
dice = random.Random(3)
data = Path(__file__).parent / "data"
data.mkdir(exist_ok=True)

with (data / "metrics.jsonl").open("w", encoding="utf-8") as file:
    for hour in range(3 * 24):
        daylight = 1 - 0.6 * math.cos((hour - 3) / 24 * math.tau)
        for service, usual in REQUESTS_AN_HOUR.items():
            requests = round(usual * daylight * dice.uniform(0.85, 1.15))
            sample = {
                "hour": (start + timedelta(hours=hour)).isoformat(),
                "service": service,
                "requests": requests,
                "errors": round(requests * dice.uniform(0, 0.006)),
            }
            print(json.dumps(sample), file=file)
