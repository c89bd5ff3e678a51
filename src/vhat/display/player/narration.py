"""A trace's steps and updates in words and equations. The numbers are the trace's own."""

import math

from vhat.control.double_q_learning import DoubleQLearning
from vhat.control.expected_sarsa import ExpectedSarsa
from vhat.control.mc_control import MCControl
from vhat.control.q_learning import QLearning
from vhat.control.sarsa import Sarsa
from vhat.data.episodes import NOWHERE
from vhat.display.player.layout import name_of
from vhat.display.player.timeline import lengths_of
from vhat.errors import plural
from vhat.methods.custom import Custom
from vhat.methods.mc import MC
from vhat.methods.n_step_td import NStepTD
from vhat.methods.td import TD
from vhat.results.trace import Trace

_MOST_TERMS = 5
_NEXT_VALUES: dict[type, str] = {
    Sarsa: "Q(S′, A′)",
    QLearning: "max Q(S′, ·)",
    ExpectedSarsa: "Σ π(a|S′) Q(S′, a)",
    DoubleQLearning: "Q′(S′, argmax Q)",
}


def number(value: float) -> str:
    return (f"{value:z.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:z.4g}").replace("-", "−")


def _term(value: float) -> str:
    return f"({number(value)})" if value < 0 else number(value)


class Narrator:
    """Says what one trace does at a moment. `taken` counts the steps of the episode so far."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._log, self._method = trace, trace.episodes, trace.method
        self._states, self._actions = trace.estimate.state_labels, trace.estimate.action_labels
        self._lengths = lengths_of(trace)

    def position(self, episode: int, taken: int) -> int:
        """The code of the agent's state, or `NOWHERE`."""
        log = self._log
        if log is None or episode >= len(log):
            return NOWHERE
        if taken < self._lengths[episode]:
            return int(log.state_codes[log.offsets[episode] + taken])
        return NOWHERE if log.went_on is not None and log.went_on[episode] else int(log.final[episode])

    def has_ended(self, episode: int, taken: int) -> bool:
        log = self._log
        return log is not None and episode < len(log) and bool(taken >= self._lengths[episode] and log.ended[episode])

    def move(self, episode: int, taken: int) -> str:
        """The step that was just taken."""
        log = self._log
        if episode >= len(self._lengths):
            return "The run is over."
        if log is None:
            return f"Sweep {episode + 1:,}, from the model."
        if taken == 0:
            return f"Starts in {self._state(self.position(episode, 0))}."
        if taken > self._lengths[episode]:
            return f"{'Ended' if log.ended[episode] else 'Was cut'} after {plural(self._lengths[episode], 'step')}."
        step, to = log.offsets[episode] + taken - 1, self.position(episode, taken)
        words = f"{self._state(log.state_codes[step])} → "
        if self.has_ended(episode, taken):
            words += "the end" if to == NOWHERE else f"{self._state(to)}, the end"
        else:
            words += "a state that is not shown" if to == NOWHERE else self._state(to)
        if log.actions and len(log.actions) > 1 and log.action_codes is not None:
            words += f", action {self.action(log.action_codes[step])}"
        is_cut = taken == self._lengths[episode] and not log.ended[episode]
        return f"{words}, reward {number(log.rewards[step])}.{' The episode is cut here.' * bool(is_cut)}"

    def action(self, code: int) -> str:
        actions = self._actions or (self._log.actions if self._log else None)
        assert actions is not None
        return name_of(actions.meanings[code] if actions.meanings else actions[code], 20)

    def idle(self, episode: int, taken: int) -> list[str]:
        """Why there is no update at a moment."""
        if episode >= len(self._lengths) or taken >= self._lengths[episode]:
            return ["No update.", f"It has nothing more to learn from this {'episode' if self._log else 'sweep'}."]
        if taken == 0:
            return ["No update yet."]
        if isinstance(self._method, MC | MCControl):
            return ["Waits for the end of the episode.", "The return G is not known until then."]
        if isinstance(self._method, Custom):
            return ["Waits for the end of the episode.", "The rule is called then."]
        if taken < (n := getattr(self._method, "n", 1)):
            return [f"Waits until it has seen {n:,} rewards."]
        return ["No update at this step."]

    def update(self, index: int) -> list[str]:
        """The rule, the rule with its numbers put in, and the target and error."""
        updates = self._trace.updates
        old, target, new, size = (
            float(each[index]) for each in (updates.old, updates.target, updates.new, updates.step_size)
        )
        value = self._value(int(updates.cell[index]))
        if math.isnan(target):
            return [f"{value} ← {number(new)}", f"It was {number(old)}."]
        symbols, numbers, aside = self._target(index, target)
        error = f"{aside}Target {number(target)}, error {number(target - old)}."
        if not math.isclose(old + size * (target - old), new, rel_tol=1e-6, abs_tol=1e-9):
            return [f"{value} ← {number(new)}", f"It was {number(old)}.", error]
        alpha = getattr(self._method, "alpha", None)
        is_weighted = isinstance(alpha, int | float) and not math.isclose(alpha, size)
        return [
            f"{value} ← {value} + {'w' if is_weighted else 'α'} [{symbols} − {value}]",
            f"= {number(old)} + {number(size)} × [{numbers} − {_term(old)}] = {number(new)}",
            error + " w is α times the eligibility or importance ratio." * is_weighted,
        ]

    def _target(self, index: int, target: float) -> tuple[str, str, str]:
        """The target in symbols and in numbers, and a sentence on where it came from."""
        log, method, gamma = self._log, self._method, self._trace.gamma
        if log is None:
            return f"E[R + γ {'Q(S′, A′)' if self._actions else 'V(S′)'}]", number(target), ""
        episode, step = int(self._trace.updates.episode[index]), int(self._trace.updates.step[index])
        rewards = log.rewards[log.offsets[episode] + step : log.offsets[episode + 1]]
        n = getattr(method, "n", 1)
        if isinstance(method, MC | MCControl):
            return "G", number(target), self._return(rewards.tolist() if len(rewards) <= _MOST_TERMS else [], target)
        if n > 1:
            return "G", number(target), f"G is the {n:,}-step return. "
        if getattr(method, "lam", 0) or not isinstance(method, (TD, NStepTD, *_NEXT_VALUES)):
            return "target", number(target), ""
        reward, following = float(rewards[0]), self.position(episode, step + 1)
        if self.has_ended(episode, step + 1):
            name = f"{'Q' if self._actions else 'V'}(end)"
        elif self._actions:
            name = _NEXT_VALUES.get(type(method), "Q(S′, A′)")
        else:
            name = "V(S′)" if following == NOWHERE else self._value(following)
        if gamma == 0:
            return "R", number(reward), ""
        return f"R + γ {name}", f"{number(reward)} + {number(gamma)} × {_term((target - reward) / gamma)}", ""

    def _return(self, rewards: list[float], target: float) -> str:
        """A short return, term by term. That of a cut episode holds more than its rewards, and is not written out."""
        gamma = self._trace.gamma
        if len(rewards) < 2 or not math.isclose(sum(gamma**k * each for k, each in enumerate(rewards)), target):
            return "G is the return from that visit on. "
        factors = ["", "γ ", "γ² ", "γ³ ", "γ⁴ "] if gamma != 1 else [""] * _MOST_TERMS
        terms = (f"{factor and factor + '× '}{_term(each)}" for factor, each in zip(factors, rewards, strict=False))
        return f"G = {' + '.join(terms)}. "

    def _state(self, code: int) -> str:
        label = self._states[code]
        return f"({name_of(label)})" if isinstance(label, tuple) else name_of(label)

    def _value(self, cell: int) -> str:
        if not self._actions:
            return f"V({name_of(self._states[cell])})"
        state, action = divmod(cell, len(self._actions))
        return f"Q({self._state(state)}, {self.action(action)})"
