"""Each function is given the period, and gives rows. Yours might ask a metrics API instead."""

import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

METRICS = Path(__file__).parent / "data/metrics.jsonl"


def team(period):
    return [
        {"email": "priya@example.com", "name": "Priya", "timezone": "Europe/London"},
        {"email": "noah@example.com", "name": "Noah", "timezone": "America/New_York"},
    ]


def days(period):
    return [_totals(_samples(span)) for span in (period.previous, period)]


def hours(period):
    return _totals_by("hour", period)


def services(period):
    return _totals_by("service", period)


def _samples(period):
    samples = map(json.loads, METRICS.read_text("utf-8").splitlines())
    return [s for s in samples if period.start <= datetime.fromisoformat(s["hour"]) < period.end]


def _totals(samples):
    requests = sum(sample["requests"] for sample in samples)
    errors = sum(sample["errors"] for sample in samples)
    return {"requests": requests, "errors": errors, "rate": errors / requests if requests else None}


def _totals_by(column, period):
    groups = defaultdict(list)
    for sample in _samples(period):
        groups[sample[column]].append(sample)
    return [{column: key, **_totals(samples)} for key, samples in groups.items()]
