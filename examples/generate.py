"""Write the made-up data of the tutorial and the examples into the current folder."""

import csv
import datetime as dt
import math
import random
from pathlib import Path

rng = random.Random(0)
SITES = {f"site{n}.example": rng.gauss(0, 0.6) for n in range(40)}
CAMPAIGNS = {1000 + n: rng.gauss(0, 0.6) for n in range(30)}
SLOTS = {"phone": (0.9, 0, -1.2), "tablet": (0, 0.2, 0), "desktop": (-1, 0, 0.6)}
TOPICS = {
    "billing": "invoice charged refund card twice price",
    "delivery": "parcel late courier address missing box",
    "login": "password locked reset code account email",
}
FILLER = "hello please my the is was not help again today still why order thanks"


def clicks(day, rows=10_000):
    """The best slot depends on the device, and campaign 1003 goes stale on day 4."""
    yield "time", "request", "site", "campaign", "device", "slot", "bid", "click"
    for row in range(rows):
        time = dt.datetime(2027, 3, day) + dt.timedelta(seconds=86_400 * row // rows)
        site, device, slot = rng.choice([*SITES]), rng.choice([*SLOTS]), rng.randrange(3)
        campaign = 1003 if rng.random() < 0.1 else rng.choice([*CAMPAIGNS])
        appeal = CAMPAIGNS[campaign] if campaign != 1003 else 1 if day < 4 else -1
        bid = round(rng.lognormvariate(0, 0.7), 2)
        margin = -2.5 + SITES[site] + appeal + SLOTS[device][slot] + 0.6 * math.log(bid)
        click = int(rng.random() < 1 / (1 + math.exp(-margin)))
        yield time, f"r{rng.getrandbits(48):012x}", site, campaign, device, slot, bid, click


def tickets(rows):
    yield "message", "team"
    for team in rng.choices([*TOPICS], k=rows):
        words = rng.choices(FILLER.split(), k=7) + rng.choices(TOPICS[team].split(), k=2)
        words += rng.choices(" ".join(TOPICS.values()).split(), k=2)
        yield " ".join(rng.sample(words, len(words))), team


files = {f"day_{day}.csv": clicks(day) for day in range(1, 5)}
for name, rows in (files | {"tickets.csv": tickets(3000), "new.csv": tickets(500)}).items():
    with Path(name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
