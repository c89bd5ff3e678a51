"""Off-policy methods on 10 M steps in memory.

vhat gives every state's value, intervals and diagnostics. The NumPy versions give point estimates alone. The
weighted per-decision methods take far longer for every state than for the start, so those are timed both ways.
"""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds

STATES, ACTIONS, GAMMA = 1000, 4, 0.99


def world(episodes):
    rng = np.random.default_rng(0)
    to = np.concatenate(
        [rng.integers(STATES, size=(ACTIONS, STATES + 1, 3)), np.full((ACTIONS, STATES + 1, 1), STATES)], axis=2
    )
    chances, offsets = np.tile([0.95 / 3] * 3 + [0.05], STATES + 1), np.arange(STATES + 2) * 4
    transitions = [sparse.csr_array((chances, each.ravel(), offsets)) for each in to]
    model = vhat.Model.from_arrays(transitions, rng.normal(size=(STATES + 1, ACTIONS)), terminal=[STATES])
    target = rng.dirichlet(np.full(ACTIONS, 20), STATES + 1)
    log = replace(vhat.sample(model, episodes=episodes, seed=0), are_markov=False, propensities=None)
    return log, target, np.full_like(target, 1 / ACTIONS)


class WithNumPy:
    """Recursions run over the steps of all episodes at once, a position at a time, so nothing is padded."""

    def __init__(self, log, target, behavior):
        self.s, self.a, self.r = log.state_codes.astype(np.intp), log.action_codes.astype(np.intp), log.rewards
        self.offsets, self.target, self.behavior = log.offsets, target, behavior

    def ratios(self):
        return (self.target / self.behavior).ravel()[self.s * ACTIONS + self.a]

    def by_length(self):
        """Episodes from the longest down, and how many of them are longer than each k."""
        lengths = np.diff(self.offsets)
        return np.argsort(-lengths, kind="stable"), len(lengths) - np.bincount(lengths).cumsum()[:-1]

    def first_visits(self):
        episode = np.arange(len(self.offsets) - 1, dtype=np.int64).repeat(np.diff(self.offsets))
        keys = np.sort((episode * (STATES + 1) + self.s << 24) + np.arange(len(episode)))
        return keys[np.append(True, keys[1:] >> 24 != keys[:-1] >> 24)] & (1 << 24) - 1

    def importance(self, weighted, per_decision):
        ratios, (order, longer) = self.ratios(), self.by_length()
        returns, weights, lasts = self.r * (ratios if per_decision else 1), ratios.copy(), self.offsets[1:][order] - 1
        for k in range(1, len(longer)):
            t = lasts[: longer[k]] - k
            returns[t] += GAMMA * returns[t + 1] * (ratios[t] if per_decision else 1)
            if not per_decision:
                weights[t] *= weights[t + 1]
        first = self.first_visits()
        states, weights = self.s[first], 1 if per_decision else weights[first]
        return np.bincount(states, weights * returns[first]) / np.bincount(states, weights if weighted else None)

    def per_decision(self, everywhere, rewards=None, baseline=None):
        ratios, rewards = self.ratios(), self.r if rewards is None else rewards
        firsts = self.first_visits() if everywhere else self.offsets[:-1]
        left = self.offsets[1:].repeat(np.diff(self.offsets))[firsts] - firsts
        firsts, longer = firsts[np.argsort(-left, kind="stable")], len(left) - np.bincount(left).cumsum()[:-1]
        states, weights = self.s[firsts], np.ones(len(firsts))

        def sums(values, part):
            return np.bincount(states[part], values, STATES) if everywhere else values.sum()

        value = 0 if baseline is None else sums(baseline[firsts], slice(None)) / sums(weights, slice(None))
        finished = 0
        for k, (alive, staying) in enumerate(zip(longer, [*longer[1:], 0], strict=True)):
            t, live = firsts[:alive] + k, slice(alive)
            weights[live] *= ratios[t]
            value += GAMMA**k * sums(weights[live] * rewards[t], live) / (finished + sums(weights[live], live))
            finished += sums(weights[staying:alive], slice(staying, alive))
        return value

    def fitted_q(self, chosen=slice(None)):
        goes_on = np.ones(len(self.r))
        goes_on[self.offsets[1:] - 1] = 0
        pairs, size = (self.s * ACTIONS + self.a)[chosen], STATES + 1
        counts = np.maximum(np.bincount(pairs, minlength=size * ACTIONS), 1)
        onward = np.bincount(pairs * size + np.roll(self.s, -1)[chosen], goes_on[chosen], size * size * ACTIONS)
        onward = sparse.csr_array(onward.reshape(-1, size) / counts[:, None])
        rewards = np.bincount(pairs, self.r[chosen], size * ACTIONS) / counts
        mix = sparse.csr_array((self.target.ravel(), np.arange(size * ACTIONS), np.arange(size + 1) * ACTIONS))
        v, _ = bicgstab(sparse.eye_array(size) - GAMMA * mix @ onward, mix @ rewards, rtol=1e-10)
        return v, rewards + GAMMA * onward @ v

    def doubly_robust(self, everywhere):
        fold = (np.arange(len(self.offsets) - 1) % 2).repeat(np.diff(self.offsets))
        v, q = map(np.array, zip(*(self.fitted_q(fold != k) for k in (0, 1)), strict=True))
        values = v[fold, self.s]
        following = np.roll(values, -1)
        following[self.offsets[1:] - 1] = 0
        errors = self.r + GAMMA * following - q[fold, self.s * ACTIONS + self.a]
        return self.per_decision(everywhere, errors, values)


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


if __name__ == "__main__":
    (log, target, behavior), tenth = world(500_000), world(50_000)[0]
    peer, sampling = WithNumPy(log, target, behavior), vhat.ImportanceSampling
    header("method", "vhat, s", "NumPy, every state", "NumPy, start alone", "vhat's MB at 1 M and 10 M steps")
    for method, *jobs in [
        (sampling(weighted=False), partial(peer.importance, False, False)),
        (sampling(), partial(peer.importance, True, False)),
        (sampling(weighted=False, per_decision=True), partial(peer.importance, False, True)),
        (sampling(per_decision=True), partial(peer.per_decision, True), partial(peer.per_decision, False)),
        (vhat.DoublyRobust(), partial(peer.doubly_robust, True), partial(peer.doubly_robust, False)),
        (vhat.BatchTD(), lambda: peer.fitted_q()[0][:-1]),
    ]:
        ours = partial(vhat.evaluate, policy=target, behavior=behavior, method=method, gamma=GAMMA)
        assert np.allclose(ours(log).values[:-1], jobs[0](), atol=0.05)
        own, *theirs = seconds(partial(ours, log), *jobs, repeats=1)
        cells = [f"{figure(each)} ({ratio(each / own)})" for each in theirs] + ["–"]
        memory = " and ".join(figure(peak_megabytes(partial(ours, each))) for each in (tenth, log))
        row(f"`{method}`", figure(own), *cells[:2], memory)

    header("`rank`, for the start alone", "one policy, s", "ten policies, s", "NumPy for one, s")
    ten = dict(enumerate(np.random.default_rng(1).dirichlet(np.full(ACTIONS, 20), (10, STATES + 1))))
    for name, method, source in [
        ("`DoublyRobust()`", vhat.DoublyRobust(), log),
        ("`Auto()`", vhat.Auto(), log),
        ("`Auto()`, known to be Markov", vhat.Auto(), replace(log, are_markov=True)),
    ]:
        ours = partial(vhat.rank, source, behavior=behavior, method=method, gamma=GAMMA)
        jobs = partial(ours, {0: target}), partial(ours, ten), partial(peer.doubly_robust, False)
        one, all_ten, theirs = seconds(*jobs, repeats=2)
        row(
            name,
            figure(one),
            f"{figure(all_ten)} ({ratio(all_ten / one)})",
            f"{figure(theirs)} ({ratio(theirs / one)})",
        )
