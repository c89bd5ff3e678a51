"""What every method is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from vhat.data.chain import Chain
from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.data.shards import NoEpisodes, changed, in_memory_log
from vhat.features.encoder import Encoder
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.policies import Policies
from vhat.runtime.kernels import Floats
from vhat.targets.ratios import Ratios
from vhat.targets.steps import Cells, Steps


@dataclass(frozen=True, eq=False)
class Task:
    """A question, and all that there is to answer it from.

    Attributes:
        features: how states are represented. None is a table, with a value for each.
        policies: the target policy and the behaviour, if the question is about another policy than the episodes' own.
        chain: the model under the target policy, for a method that needs no episodes.
        is_paired: whether the fit will be compared with another on the same episodes, and so needs its influences.
        chosen_actions: in place of `policies` where actions are continuous: the target's in each deciding state.
        beginnings: for a simulator with no model, gives the first steps of many fresh episodes.
    """

    experience: Experience
    question: Question
    features: Encoder | None = None
    policies: Policies | None = None
    chain: Chain | None = None
    is_paired: bool = False
    chosen_actions: Floats | None = None
    beginnings: Callable[[], Episodes] | None = None

    @classmethod
    def of_chain(cls, chain: Chain, question: Question, features: Encoder | None = None) -> Self:
        """A task with a model, and no episodes."""
        return cls(NoEpisodes(chain.model), question, features, chain=chain)

    @cached_property
    def log(self) -> Episodes:
        """All the episodes in memory. Methods that can work a chunk at a time never ask for this."""
        return in_memory_log(self.experience)

    @cached_property
    def counts(self) -> EpisodeCounts:
        """The counts of `log`."""
        return self.policies.counts if self.policies else EpisodeCounts(self.experience, self.question, self.log)

    @cached_property
    def cells(self) -> Cells:
        return Cells.of(self.experience, self.question)

    @cached_property
    def steps(self) -> "StepMaker":
        """Gives the `Steps` of a chunk."""
        return StepMaker(self.cells, self.question, self.policies.ratios if self.policies else None)

    @cached_property
    def fitted_model(self) -> FittedModel:
        """For another policy: the model that counting fits, which also tells what the log never showed."""
        assert self.policies is not None
        return FittedModel(self.policies, self.policies.logged.pair_counts)

    def asking(self, question: Question) -> Self:
        """The same task with another question."""
        if question == self.question:
            return self
        return replace(self, question=question, policies=self.policies and replace(self.policies, question=question))


@dataclass(frozen=True)
class StepMaker:
    """Turns a chunk into `Steps`. Unlike a `Task`, it is small enough to be sent to another machine."""

    cells: Cells
    question: Question
    ratios: Ratios | None

    def __call__(self, chunk: Episodes) -> Steps:
        return self.cells.steps(chunk, self.question.discounts(chunk), self.ratios(chunk) if self.ratios else None)


def changed_tasks(tasks: Sequence[Task], change: Callable[[Episodes], Episodes]) -> list[Task]:
    """The tasks with a change to the episodes that they share."""
    experience, shared = changed(tasks[0].experience, change), tasks[0].policies
    logged: Any = shared and replace(shared.logged, experience=experience)
    return [
        replace(task, experience=experience, policies=task.policies and replace(task.policies, logged=logged))
        for task in tasks
    ]
