"""Tabular Q-learning (Watkins, 1989) and SARSA (Rummery and Niranjan, 1994).

They differ in one thing: the action whose value stands for the next state. Q-learning takes the
best one, and SARSA the one that was played.
"""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.agents.playing import TrainingPlan, epochs, exploration, explore, greedy
from qrl.agents.protocol import InPlaceTensors, TrainingMonitor
from qrl.config.agents import TabularConfig
from qrl.envs.protocol import Env, Episodes, Observation

ROUNDS = 24
ROUNDS_AN_ACTION = 3  # SARSA's: fewer stop short of the best policy, and more cost time
STARTS = 0.3  # exploring starts: the share of steps that open a new episode, with a random action


@dataclass(frozen=True)
class TablePolicy:
    """The table holds each action's value less the exit's, over the scale.

    Near a boundary that difference is almost flat, so a bin can stand for all its states.
    """

    table: Tensor  # (steps + 1, bins, actions)

    def rows(self, obs: Observation) -> Tensor:
        """Each state's row of the table, counted through all the dates."""
        dates, bins, _ = self.table.shape
        first = torch.arange(0, dates * bins, bins, device=self.table.device)[:, None][obs.t]
        return (obs.position * bins).clamp_(0, bins - 1).long().add_(first)

    def entries(self, rows: Tensor) -> Tensor:
        return self.table.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, -1)

    def values(self, obs: Observation) -> Tensor:
        entries = self.entries(self.rows(obs))
        return torch.addcmul(obs.exit[..., None], entries, obs.scale[..., None])

    def holding(self, obs: Observation) -> Tensor:
        return self.values(obs).amax(-1)

    def act(self, obs: Observation) -> Tensor:
        return greedy(self.values(obs), obs)

    def tensors(self) -> dict[str, Tensor]:
        return {"table": self.table}


@dataclass(frozen=True)
class QLearning:
    """Off-policy: the next state is worth its best action."""

    config: TabularConfig

    def round_size(self, budget: float, table: Tensor) -> float:
        """A round that visits every entry carries each value all the way back."""
        return max(budget // ROUNDS, 10 * table.numel())

    def learnable(self, played: Episodes, starts: Tensor, actions: int) -> Tensor:
        """The steps that give an update. `starts` are those that opened a new episode."""
        return played.action < actions

    def bootstrap(
        self, policy: TablePolicy, played: Episodes, rows: Tensor, t: int, best: Tensor
    ) -> Tensor:
        """What the state after step t is worth, given its `best` value, averaged under shaping."""
        return best

    def resolved(self, env: Env, effort: float) -> TabularConfig:
        fine = round(240 * math.sqrt(env.effort)) if env.shaping else 200
        per_date = (60_000 * math.sqrt(env.effort) if env.shaping else 600_000) * effort
        transitions = math.ceil(per_date * max(env.steps, 50))
        return self.config.filled(bins=env.cells or fine, transitions=transitions)

    def untrained(self, env: Env) -> TablePolicy:
        bins = self.resolved(env, 1.0).bins
        assert bins
        return TablePolicy(torch.zeros(env.steps + 1, bins, env.actions, device=env.device))

    @torch.no_grad()
    def train(self, env: Env, rng: Generator, monitor: TrainingMonitor) -> TablePolicy:
        policy, final = self.untrained(env), self.config.epsilon
        visits, budget = (
            torch.zeros_like(policy.table),
            self.resolved(env, monitor.effort).transitions,
        )
        assert budget
        plan = TrainingPlan.of(env, budget, min(self.round_size(budget, policy.table), 2**20))
        starts: list[Tensor] = []

        def behaviour(obs: Observation, done: float) -> Tensor:
            action = explore(policy.act(obs), env.actions, exploration(done, final), rng)
            opening = explore(torch.full_like(action, -1), env.actions, STARTS, rng)
            starts.append(opening >= 0)
            return torch.where(starts[-1], opening, action)

        kept = InPlaceTensors(policy.tensors() | {"visits": visits})
        for epoch in monitor.epochs(epochs(plan.rounds), rng, kept):
            for done, played in plan.play(epoch, behaviour, rng):
                opened = torch.vstack(starts)[: env.steps]
                starts.clear()
                learnable = self.learnable(played, opened, env.actions).float()
                loss = self._update(policy, visits, played, learnable, env.gamma)
                epsilon, after = exploration(done, final), done + 1 / plan.rounds
                # An error at one date spreads to all before it, so stale targets must fade fast:
                # at once while the behaviour is still changing, and more slowly after that.
                visits *= math.sqrt(after) if exploration(after, final) == epsilon else 0
            monitor.report(plan.progress(epoch, loss, policy))
        return policy

    def _update(
        self,
        policy: TablePolicy,
        visits: Tensor,
        played: Episodes,
        learnable: Tensor,
        gamma: float,
    ) -> Tensor:
        """Move each entry towards the mean of its targets, and return the mean squared error.

        Going from the last date to the first, one round carries a value all the way back.
        """
        obs, (_, bins, actions) = played.obs, policy.table.shape
        rows = policy.rows(obs)
        rest = torch.zeros_like(played.reward).add_(played.own_weight)
        successors = [(obs, rows, 1, rest)]
        successors += [(other, policy.rows(other), 0, weight) for other, weight in played.others]
        cells = rows[:-1] % bins * actions + played.action.clamp_max(actions - 1)
        loss = visits.new_zeros(())
        for t in reversed(range(len(cells))):
            best = torch.zeros_like(played.reward[t])
            for after, after_rows, lead, weight in successors:
                at = t + lead
                entry = _best(policy.entries(after_rows[at]), after.may_exit[at])
                best.addcmul_(torch.addcmul(after.exit[at], entry, after.scale[at]), weight[t])
            following = self.bootstrap(policy, played, rows, t, best)
            target = torch.add(played.reward[t] - obs.exit[t], following, alpha=gamma)
            table, visited = policy.table[t].view(-1), visits[t].view(-1)
            error = (target / obs.scale[t] - table.index_select(0, cells[t])) * learnable[t]
            visited.index_add_(0, cells[t], learnable[t])
            table += torch.zeros_like(table).index_add_(0, cells[t], error) / visited.clamp_min(1)
            loss += error.square().mean()
        return loss / len(cells)


class Sarsa(QLearning):
    """On-policy: the next state is worth the action that was taken there, (s, a, r, s', a').

    Without shaping the target is r + gamma Q(s', a'). Shaping adds a control variate of mean zero:
    the best value averaged over the states that might have come, less that of s'.
    """

    def round_size(self, budget: float, table: Tensor) -> float:
        """A round values only the policy that played it, so many actions take many rounds."""
        return budget // max(ROUNDS, ROUNDS_AN_ACTION * table.shape[-1])

    def learnable(self, played: Episodes, starts: Tensor, actions: int) -> Tensor:
        # An exploring start is not the policy's action, so the step before it has no a'.
        interrupted = torch.cat([starts[1:], torch.zeros_like(starts[:1])])
        return super().learnable(played, starts, actions) & ~interrupted

    def bootstrap(
        self, policy: TablePolicy, played: Episodes, rows: Tensor, t: int, best: Tensor
    ) -> Tensor:
        if t + 1 == len(played.action):
            return best  # no action follows the last
        obs, entries = played.obs, policy.entries(rows[t + 1])
        with_exit = torch.nn.functional.pad(entries, (0, 1))
        taken = with_exit.gather(-1, played.action[t + 1, :, None])[:, 0]
        regret = (_best(entries, obs.may_exit[t + 1]) - taken) * obs.scale[t + 1]
        if played.likelihood is not None:
            regret *= played.likelihood[t]
        return best - regret


def _best(entries: Tensor, may_exit: Tensor) -> Tensor:
    """The largest of each row's entries. The exit's is zero."""
    best = entries.amax(-1)
    return torch.where(may_exit, best.relu(), best)
