"""Off-policy n-step TD with control variates (Sutton & Barto, section 7.4), of which TD(0) is the case n = 1."""

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, read_chunks
from vhat.inference.off_policy.policies import Study
from vhat.inference.stepwise.online import Online, OnlineRun, Steps, Table, steps_of
from vhat.inference.stepwise.step_size import Schedule, at, schedule
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats, inlined, kernel, span


def learned(method: Online, study: Study) -> Estimate:
    """The table after one pass. `method.lookahead` is n."""
    run = OnlineRun(method, study.log, study.question, method.init)
    policy = study.target.ravel() if run.census.actions else np.ones(len(study.target))

    def read(chunk: Episodes) -> list[Commit]:
        steps, ratios = steps_of(chunk, run.table), study.ratios(chunk)
        settings = method.lookahead, study.question.gamma, bool(run.census.actions), schedule(method.alpha)
        return [lambda: run.census.add(chunk), lambda: _learn(run.table, steps, ratios, policy, *settings)]

    read_chunks(study.log, read)
    run.starts = study.start_shares.repeat(run.table.width) * policy
    return run.estimate()


@inlined
def _expected(values: Floats, policy: Floats, width: int, state: int) -> float:
    """A state's value under the target policy (eq. 7.8)."""
    total = 0.0
    for cell in range(state * width, (state + 1) * width):
        total += policy[cell] * values[cell]
    return total


@kernel
def _learn(
    table: Table, steps: Steps, ratios: Floats, policy: Floats, n: int, gamma: float, of_actions: bool, alpha: Schedule
) -> None:
    values, visits, width, onward = table.values, table.visits, table.width, table.onward
    cells, rewards, offsets, ended, final = steps
    size = len(values) // width
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        for t in range(first, stop):
            # Eqs. 7.13 and 7.14 unroll into a sum of TD errors, each weighted by the ratios up to it.
            error, weight = 0.0, 1.0 if of_actions else ratios[t]
            for k in range(t, min(t + n, stop)):
                following = 0.0
                if k + 1 < stop:
                    following = (
                        _expected(values, policy, width, cells[k + 1] // width) if of_actions else values[cells[k + 1]]
                    )
                elif not ended[episode] and final[episode] < size:
                    following = _expected(values, policy, width, final[episode])
                elif not ended[episode]:
                    for j in range(onward.offsets[final[episode] - size], onward.offsets[final[episode] - size + 1]):
                        following += onward.shares[j] * _expected(values, policy, width, onward.states[j])
                error += weight * (rewards[k] + gamma * following - values[cells[k]])
                weight *= gamma * ratios[min(k + 1, stop - 1)]
                if not weight:
                    break
            visits[cells[t]] += 1
            values[cells[t]] += at(alpha, visits[cells[t]]) * error
