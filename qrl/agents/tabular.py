"""Tabular Q-learning (Watkins, 1989) and SARSA (Rummery and Niranjan, 1994).

They differ in one thing: the action whose value stands for the next state.
"""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.agents.playing import Plan, exploration, explore, greedy, stretches
from qrl.agents.protocol import Course, Live
from qrl.config.agents import TabularConfig
from qrl.envs.protocol import Env, Episodes, Observation

ROUNDS = 24
STARTS = 0.3  # exploring starts: the share of steps that open a new episode, with a random action


@dataclass(frozen=True)
class TablePolicy:
    """The table holds each action's value less the exit's, over the scale.

    Near a boundary that difference is almost flat, so a bin can stand for all its states.
    """

    table: Tensor  # (steps + 1, bins, actions)

    def rows(self, seen: Observation) -> Tensor:
        """Each state's row of the table, counted through all the dates."""
        dates, bins, _ = self.table.shape
        first = torch.arange(0, dates * bins, bins, device=self.table.device)[:, None][seen.t]
        return (seen.position * bins).clamp_(0, bins - 1).long().add_(first)

    def entries(self, rows: Tensor) -> Tensor:
        return self.table.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, -1)

    def values(self, seen: Observation) -> Tensor:
        entries = self.entries(self.rows(seen))
        return torch.addcmul(seen.exit[..., None], entries, seen.scale[..., None])

    def holding(self, seen: Observation) -> Tensor:
        return self.values(seen).amax(-1)

    def act(self, seen: Observation) -> Tensor:
        return greedy(self.values(seen), seen)

    def tensors(self) -> dict[str, Tensor]:
        return {"table": self.table}


@dataclass(frozen=True)
class QLearning:
    """Off-policy: the next state is worth its best action."""

    config: TabularConfig

    def bootstrap(
        self, entries: Tensor, may_exit: Tensor, epsilon: float, rng: Generator
    ) -> Tensor:
        """The entry that stands for the next state. The exit's is zero."""
        best = entries.amax(-1)
        return best - best.clamp_max(0) * may_exit

    def untrained(self, env: Env) -> TablePolicy:
        fine = round(240 * math.sqrt(env.effort)) if env.shaping else 200
        bins = self.config.bins or env.cells or fine
        return TablePolicy(torch.zeros(env.steps + 1, bins, env.actions, device=env.device))

    def train(self, env: Env, rng: Generator, course: Course) -> TablePolicy:
        policy, final = self.untrained(env), self.config.epsilon
        visits = torch.zeros_like(policy.table)
        per_date = (60_000 * math.sqrt(env.effort) if env.shaping else 600_000) * course.effort
        budget = self.config.transitions or per_date * max(env.steps, 50)
        # A round that visits every entry carries each value all the way back.
        plan = Plan.of(env, budget, min(max(budget // ROUNDS, 10 * policy.table.numel()), 2**20))

        def behaviour(seen: Observation, done: float) -> Tensor:
            return explore(
                policy.act(seen), env.actions, max(exploration(done, final), STARTS), rng
            )

        kept = Live(policy.tensors() | {"visits": visits})
        for stretch in course.stretches(stretches(plan.rounds), rng, kept):
            for done, played in plan.play(stretch, behaviour, rng):
                epsilon, after = exploration(done, final), done + 1 / plan.rounds
                loss = self._update(policy, visits, played, env.fading, epsilon, rng)
                # An error at one date spreads to all before it, so stale targets must fade fast:
                # at once while the behaviour is still changing, and more slowly after that.
                visits *= math.sqrt(after) if exploration(after, final) == epsilon else 0
            course.report(plan.progress(stretch, loss, policy))
        return policy

    def _update(
        self,
        policy: TablePolicy,
        visits: Tensor,
        played: Episodes,
        fading: float,
        epsilon: float,
        rng: Generator,
    ) -> Tensor:
        """Move each entry towards the mean of its targets, and return the mean squared error.

        Going from the last date to the first, one round carries a value all the way back.
        """
        seen, (_, bins, actions) = played.seen, policy.table.shape
        rows = policy.rows(seen)
        rest = 1 - sum((weight for _, weight in played.others), torch.zeros_like(played.reward))
        successors = [(seen, rows, 1, rest)]
        successors += [(other, policy.rows(other), 0, weight) for other, weight in played.others]
        carried_on = (played.action < actions).float()
        cells = rows[:-1] % bins * actions + played.action.clamp_max(actions - 1)
        loss = visits.new_zeros(())
        for t in reversed(range(len(cells))):
            target = played.reward[t] - seen.exit[t]
            for after, after_rows, lead, weight in successors:
                at = t + lead
                entries = policy.entries(after_rows[at])
                entry = self.bootstrap(entries, after.may_exit[at], epsilon, rng)
                following = torch.addcmul(after.exit[at], entry, after.scale[at])
                target.addcmul_(following, weight[t], value=fading)
            table, visited = policy.table[t].view(-1), visits[t].view(-1)
            error = (target / seen.scale[t] - table.index_select(0, cells[t])) * carried_on[t]
            visited.index_add_(0, cells[t], carried_on[t])
            table += torch.zeros_like(table).index_add_(0, cells[t], error) / visited.clamp_min(1)
            loss += error.square().mean()
        return loss / len(cells)


class Sarsa(QLearning):
    """On-policy: the next state is worth an action drawn there from the epsilon-greedy policy."""

    def bootstrap(
        self, entries: Tensor, may_exit: Tensor, epsilon: float, rng: Generator
    ) -> Tensor:
        options = torch.cat([entries, (may_exit[:, None].float() - 1) * 1e30], -1)
        action = explore(options.argmax(-1), entries.shape[-1], epsilon, rng)
        return options.gather(-1, action[:, None])[:, 0]
