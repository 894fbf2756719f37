"""Invent last week's matches. `python make_data.py 2026-12-25` pretends that today is that day."""

import csv
import json
import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

PLAYERS = {
    "ada": ("Ada Okafor", "Africa/Lagos"),
    "zoe": ("Zoë Lindqvist", "Europe/Stockholm"),
    "haruka": ("Haruka Sato", "Asia/Tokyo"),
    "liam": ("Liam O'Connell", "Europe/Dublin"),
    "maya": ("Maya Brooks", "America/Los_Angeles"),
    "tomas": ("Tomás Ferreira", "America/Sao_Paulo"),
}
RESTING = "tomas"

today = datetime.fromisoformat(sys.argv[1]).date() if sys.argv[1:] else datetime.now(UTC).date()
monday = datetime(today.year, today.month, today.day, tzinfo=UTC) - timedelta(today.weekday() + 7)
dice = random.Random(7)
data = Path(__file__).parent / "data"
data.mkdir(exist_ok=True)


def write_csv(name, header, rows):
    with (data / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


active = [player for player in PLAYERS if player != RESTING]
points = Counter()
with (data / "matches.jsonl").open("w", encoding="utf-8") as file:
    for minute in sorted(dice.sample(range(7 * 24 * 60), 30)):
        winner, loser = dice.sample(active, 2)
        stake = dice.randint(12, 25)
        for player, opponent, gain in ((winner, loser, stake), (loser, winner, -stake // 2)):
            points[player] += gain
            match = {
                "player_id": player,
                "played_at": (monday + timedelta(minutes=minute)).isoformat(),
                "opponent": PLAYERS[opponent][0],
                "result": "Won" if gain > 0 else "Lost",
                "points": gain,
            }
            print(json.dumps(match), file=file)

write_csv(
    "players.csv",
    ["id", "email", "name", "timezone", "played_before", "won_before"],
    (
        [player, f"{player}@example.com", name, zone, dice.randint(8, 14), dice.randint(3, 8)]
        for player, (name, zone) in PLAYERS.items()
    ),
)
write_csv(
    "leaders.csv",
    ["name", "points"],
    ([PLAYERS[player][0], total] for player, total in points.most_common()),
)
