"""Write ``tickets.csv``: made-up support tickets, exported while some were still open."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

MEAN_HOURS = {"New": 4, "Active": 20, "Waiting": 60, "Resolved": 24}
NEXT = {
    "New": {"Active": 0.9, "Resolved": 0.1},
    "Active": {"Waiting": 0.4, "Resolved": 0.6},
    "Waiting": {"Active": 0.8, "Resolved": 0.2},
    "Resolved": {"Closed": 0.9, "Active": 0.1},
}
OPENING, EXPORT = datetime(2026, 3, 1), datetime(2026, 3, 22)

rng, events = np.random.default_rng(0), []
for number, share in enumerate(np.sort(rng.random(300)), 1):
    status, time, priority = "New", OPENING + share * (EXPORT - OPENING), rng.choice(["high", "low"])
    while time < EXPORT:
        events.append((f"{time:%Y-%m-%d %H:%M}", f"T{number:03}", status, priority))
        if status == "Closed":
            break
        time += timedelta(hours=rng.exponential(MEAN_HOURS[status]) * (0.8 if priority == "high" else 1.2))
        status = rng.choice(list(NEXT[status]), p=list(NEXT[status].values()))

lines = ["at,ticket,status,priority", *map(",".join, sorted(events, key=lambda event: event[0]))]
Path(__file__).with_name("tickets.csv").write_text("\n".join(lines) + "\n")
