"""SARSA values the policy that it plays, and Q-learning the best one."""

import pytest

from qrl.agents.protocol import TrainingMonitor
from qrl.launch.launch import configured
from qrl.runs.build import build_agent, build_env
from tests.building import CPU, seeded

# Two steps, in each of which a unit held earns 1 on average and trading is free.
FREE = (
    "env=trading env.steps=2 env.max_position=1 env.discount=1 env.cost=0 env.impact=0 "
    "env.risk_aversion=0 simulator.means=[1.5,0.5] simulator.vols=0 "
    "simulator.transition=[[0.5,0.5],[0.5,0.5]] agent.transitions=100000"
)


@pytest.mark.parametrize("shaping", ["true", "false"])
@pytest.mark.parametrize(
    ("agent", "epsilon", "second_step"),
    [("q_learning", 0.6, 1), ("sarsa", 0.6, 0.4), ("sarsa", 0.001, 1)],
)
def test_only_sarsa_counts_what_its_exploration_costs(agent, epsilon, second_step, shaping):
    """A random position earns nothing. An exploring start is no part of the policy."""
    words = f"{FREE} agent={agent} agent.epsilon={epsilon} env.shaping={shaping}".split()
    config = configured(words)
    env = build_env(config.problem, CPU)
    policy = build_agent(config.agent).train(env, seeded(), TrainingMonitor())
    start = env.observe(0, env.draw(1, seeded(), False)[0])
    assert float(policy.holding(start)) == pytest.approx(1 + second_step, abs=0.06)
