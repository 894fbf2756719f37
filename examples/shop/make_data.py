"""Invent a year of sales. `python make_data.py 2026-12-25` pretends that today is that day."""

import random
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

CUSTOMERS = [
    (1, "ann@example.com", "Ann Whitlock", "en-IE"),
    (2, "joerg@example.com", "Jörg Weiß", "de-DE"),
    (3, "marlene@example.com", "Marlene Huber", "de-AT"),
    (4, "sam@example.com", "Sam Adeyemi", "en-GB"),
]
PRICES = {"Sencha": 890, "Assam": 645, "Rooibos": 520, "Oolong": 1275, "Glass teapot": 2490}
SCHEMA = """
drop table if exists customers;
drop table if exists sales;
create table customers (id integer primary key, email text, name text, locale text);
create table sales (
    customer_id integer, sold_at text, product text, quantity integer, cents integer
);
"""

today = datetime.fromisoformat(sys.argv[1]).date() if sys.argv[1:] else datetime.now(UTC).date()
dice = random.Random(11)
data = Path(__file__).parent / "data"
data.mkdir(exist_ok=True)

with closing(sqlite3.connect(data / "shop.db")) as database, database:
    database.executescript(SCHEMA)
    database.executemany("insert into customers values (?, ?, ?, ?)", CUSTOMERS)
    for days_ago in range(365):
        customer, product = dice.choice(CUSTOMERS)[0], dice.choice(list(PRICES))
        quantity = dice.randint(1, 3)
        sold_at = f"{today - timedelta(days_ago)} {dice.randint(8, 19):02}:00:00"
        sale = (customer, sold_at, product, quantity, quantity * PRICES[product])
        database.execute("insert into sales values (?, ?, ?, ?, ?)", sale)
