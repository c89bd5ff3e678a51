"""Write the made-up logs of the recipes: ``customers.csv``, ``trial.csv`` and ``funnel.csv``."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np

FEES = {"basic": 10, "plus": 25}
MEDIAN_MONTHS = {"placebo": 9, "drug": 15}
MEAN_DAYS = {"Lead": 5, "Demo": 9, "Proposal": 14}
NEXT = {
    "Lead": {"Demo": 0.55, "Lost": 0.45},
    "Demo": {"Proposal": 0.6, "Lost": 0.4},
    "Proposal": {"Won": 0.5, "Demo": 0.1, "Lost": 0.4},
}
OPENING, EXPORT = date(2026, 1, 1), date(2026, 7, 1)


def customers(rng):
    """A row for each month paid. Customers joined over two years, and each has a churn of their own."""
    yield "customer", "month", "plan", "revenue", "cancelled"
    for number in range(1, 301):
        plan, lifetime, seen = rng.choice(list(FEES)), rng.geometric(rng.beta(1, 9)), rng.integers(1, 25)
        for month in range(1, min(lifetime, seen) + 1):
            yield f"C{number:03}", month, plan, FEES[plan], int(month == lifetime)
            plan = "plus" if rng.random() < 0.03 else plan


def trial(rng):
    """A row for each patient, who was followed until a relapse or until the trial closed."""
    yield "patient", "arm", "months", "relapsed"
    for number in range(1, 401):
        arm = list(MEDIAN_MONTHS)[number % 2]
        relapse, followed = rng.exponential(MEDIAN_MONTHS[arm] / np.log(2)), rng.uniform(12, 36)
        yield f"P{number:03}", arm, f"{max(min(relapse, followed), 0.1):.1f}", int(relapse <= followed)


def funnel(rng):
    """A row for each stage that a deal entered before the export."""
    yield "deal", "date", "stage"
    for number, days in enumerate(np.sort(rng.integers((EXPORT - OPENING).days, size=400)), 1):
        stage, day = "Lead", OPENING + timedelta(int(days))
        while day < EXPORT:
            yield f"D{number:03}", day, stage
            if stage not in NEXT:
                break
            day += timedelta(int(rng.geometric(1 / MEAN_DAYS[stage])))
            stage = rng.choice(list(NEXT[stage]), p=list(NEXT[stage].values()))


for rows in (customers, trial, funnel):
    lines = (",".join(map(str, row)) + "\n" for row in rows(np.random.default_rng(0)))
    Path(__file__).with_name(f"{rows.__name__}.csv").write_text("".join(lines))
