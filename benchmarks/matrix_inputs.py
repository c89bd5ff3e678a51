"""The logs, simulators and policies of the matrix's questions. The shell names them as ``MODULE:NAME``."""

import numpy as np

import vhat

STAGES = np.array([f"stage {number}" for number in range(40)])
YEAR = 365 * 86_400


def claims(rows):
    """A year of insurance claims, sorted by time. Waits are skewed, and about a tenth of the claims are open."""
    import polars as pl

    rng, count = np.random.default_rng(1), rows // 6
    lengths = 2 + rng.poisson(4.5, count)
    claim, ends = np.arange(count).repeat(lengths), lengths.cumsum()
    step = np.arange(len(claim)) - (ends - lengths)[claim]
    amount = rng.lognormal(7, 1, count).round(2)
    waits = (rng.lognormal(0, 1.1, len(claim)) * (1 + (amount[claim] > 2000)) * 2.5 * 86_400).cumsum()
    seconds = rng.uniform(0, YEAR, count)[claim] + waits - waits[ends - lengths][claim]
    stage = np.minimum(3 * step + rng.geometric(0.3, len(claim)) - 1, len(STAGES) - 1)
    stage[ends - 1] = len(STAGES) + (rng.random(count) < 0.3)
    table = {
        "claim": claim,
        "stage": pl.Series([*STAGES, "paid", "refused"]).gather(stage),
        "at": np.datetime64("2025-01-01", "ms") + 1000 * seconds.astype(np.int64),
        "broker": rng.zipf(1.3, count)[claim] % (count // 4),
        "branch": pl.Series([f"branch {number}" for number in range(12)]).gather(rng.integers(12, size=count)[claim]),
        "amount": amount[claim],
        "fee": rng.gamma(2, 20, len(claim)).round(2),
    }
    return pl.DataFrame(table).filter(seconds < YEAR).sort("at")


def offers(rows):
    """One of three offers, made at random to customers in 200 segments, until they leave."""
    import polars as pl

    rng = np.random.default_rng(1)
    action = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    leaves = rng.random(rows) < 0.15 - 0.03 * action
    state = (rng.integers(-3, 4, rows) + np.roll(action, 1)).cumsum() % 200
    table = {"episode": leaves.cumsum() - leaves, "state": state, "action": action, "terminated": leaves}
    table |= {"reward": rng.exponential(1 + (state % 3 == action)), "propensity": np.array([0.5, 0.3, 0.2])[action]}
    return pl.DataFrame(table)


def doses(rows):
    """The same offers, where the state is three measurements."""
    table, rng = offers(rows), np.random.default_rng(2)
    parts = {f"x{i}": np.sin(table["state"].to_numpy() / (9 + 7 * i)) + rng.normal(0, 0.2, rows) for i in range(3)}
    return table.drop("state").with_columns(**parts)


def machine(rows):
    """One run of a task that never ends."""
    return offers(rows).select("state", "reward", episode=0, terminated=False)


def write_xes(table, path):
    event = '<event><string key="concept:name" value="{}"/><date key="time:timestamp" value="{}+00:00"/></event>'
    with path.open("w") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<log xes.version="1.0">\n')
        for claim, stages, times in table.group_by("claim", maintain_order=True).agg("stage", "at").rows():
            events = "".join(event.format(stage, at.isoformat()) for stage, at in zip(stages, times, strict=True))
            file.write(f'<trace><string key="concept:name" value="{claim}"/>{events}</trace>\n')
        file.write("</log>\n")


def _queue_step(waiting, servers, rng):
    waiting = min(max(waiting + rng.integers(0, 4) - rng.integers(0, servers + 2), 0), 60)
    return waiting, -0.2 * waiting - servers, False


def _clinic_step(waiting, servers, rng):
    waiting = min(max(waiting + rng.integers(0, 4) - rng.integers(0, servers + 2), 0), 60)
    return waiting, -0.2 * waiting - servers, rng.random() < 0.02


queue = vhat.Simulation(lambda rng: 0, _queue_step, actions=5)
clinic = vhat.Simulation(lambda rng: 0, _clinic_step, actions=5)
eager = vhat.Policy.from_function(lambda waiting: min(waiting, 4), compiled=True)
thrifty = vhat.Policy.from_function(lambda waiting: min(waiting // 3, 4), compiled=True)
leaning = vhat.Policy.from_function(lambda pole: int(pole[2] + 0.1 * pole[3] > 0), compiled=True)
cautious = vhat.Policy.from_function(lambda state: [0.6, 0.3, 0.1], probabilities=True)
scored = vhat.Policy.from_function(
    lambda x: np.where(np.asarray(x)[:, :1] > 0, [0.6, 0.3, 0.1], [0.4, 0.3, 0.3]), probabilities=True, batched=True
)
