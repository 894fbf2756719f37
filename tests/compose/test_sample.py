import csv
from importlib.resources import files

from support.composing import composer, mail_from

SAMPLE = files("mailcall") / "sample"
NUMBERS = {"scored", "conceded", "points", "rank", "rating"}


def rows(name):
    lines = (SAMPLE / name).read_text(encoding="utf-8").splitlines()
    return [
        {column: int(cell) if column in NUMBERS else cell for column, cell in row.items()}
        for row in csv.DictReader(lines)
    ]


def test_every_player_but_one_has_a_digest_of_their_own_matches():
    weekly = composer(
        (SAMPLE / "templates/weekly.html").read_bytes(),
        shared={"leaderboard": rows("leaderboard.csv")},
    )
    idle = []
    for player in rows("players.csv"):
        matches = [row for row in rows("matches.csv") if row["player_id"] == player["id"]]
        if not matches:
            idle.append(player["email"])
            continue
        text = mail_from(weekly, matches=matches, **player).text
        assert player["name"] in text
        assert f"{len(matches)} played" in text
    assert idle == ["tomas@example.com"]
