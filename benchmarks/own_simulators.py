"""CartPole and an inventory problem through `vhat.evaluate`, against gymnax, Gymnasium and a Python loop.

Every runner follows the same policy and adds up the rewards. Times are warm, and compile times are shown apart.
An argument below 1 shrinks every run: ``python -m benchmarks.own_simulators 0.01``.
"""

import sys
import time

import gymnasium as gym
import numpy as np

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds
from examples.shop import refill, shop

WEIGHTS = np.array([0.3, 0.8, 10, 2], np.float32)
LIMIT = 500


def balance(cart):
    return int(0.3 * cart[0] + 0.8 * cart[1] + 10 * cart[2] + 2 * cart[3] > 0)


def balance_many(carts):
    return (carts @ WEIGHTS > 0).astype(np.int64)


def with_vhat(source, policy, episodes):
    def run():
        estimate = vhat.evaluate(source, policy, episodes=episodes, seed=0)
        return estimate.step_count, estimate.measured.value

    return run


def gymnasium_loop(episodes):
    def run():
        env, steps, total = gym.make("CartPole-v1"), 0, 0.0
        for episode in range(episodes):
            (cart, _), is_over = env.reset(seed=None if episode else 0), False
            while not is_over:
                cart, reward, terminated, truncated, _ = env.step(balance(cart))
                steps, total, is_over = steps + 1, total + reward, terminated or truncated
        return steps, total / episodes

    return run


def gymnasium_vector(copies):
    env = gym.make_vec("CartPole-v1", copies, vectorization_mode="vector_entry_point")

    def run():
        (carts, _), totals = env.reset(seed=0), np.zeros(copies)
        for _ in range(LIMIT):
            carts, rewards, *_ = env.step(balance_many(carts))
            totals += rewards
        return copies * LIMIT, totals.mean()

    return run


def with_gymnax(copies):
    import gymnax
    import jax
    import jax.numpy as jnp

    env, settings = gymnax.make("CartPole-v1")

    def episode(key):
        def step(carry, key):
            cart, state, total = carry
            cart, state, reward, *_ = env.step(key, state, (cart @ WEIGHTS > 0).astype(jnp.int32), settings)
            return (cart, state, total + reward), None

        keys = jax.random.split(key, LIMIT + 1)
        return jax.lax.scan(step, (*env.reset(keys[0], settings), 0.0), keys[1:])[0][2]

    play, keys = jax.jit(jax.vmap(episode)), jax.random.split(jax.random.key(0), copies)
    return lambda: (copies * LIMIT, float(play(keys).mean()))


def shop_loop(episodes):
    def run():
        rng, steps, total = np.random.default_rng(0), 0, 0.0
        reset, step, policy = shop.reset, shop.step, refill.function
        for _ in range(episodes):
            stock, has_ended = reset(rng), False
            while not has_ended:
                stock, reward, has_ended = step(stock, policy(stock), rng)
                steps, total = steps + 1, total + reward
        return steps, total / episodes

    return run


def speeds(runners):
    """Print a row for each runner, and give its millions of steps a second."""
    found = {}
    for name, run in runners.items():
        began = time.perf_counter()
        steps, score = run()
        cold = time.perf_counter() - began
        (warm,) = seconds(run, repeats=3, warm=False)
        found[name] = steps / warm / 1e6
        row(name, figure(found[name]), f"{max(cold - warm, 0):.1f}", figure(score))
    return found


def main(scale=1.0):
    def sized(count):
        return max(int(count * scale), 2)

    compiled = vhat.Policy.from_function(balance, compiled=True)
    batched = vhat.Policy.from_function(balance_many, batched=True)
    vhat.evaluate("random-walk", seed=0)  # Imports are no part of compiling.
    header("runner", "M steps/s", "compiling, s", "mean return")
    found = speeds(
        {
            "CartPole: vhat, compiled policy": with_vhat("CartPole-v1", compiled, sized(100_000)),
            "CartPole: vhat, batched policy": with_vhat("CartPole-v1", batched, sized(40_960)),
            "CartPole: vhat, plain function": with_vhat("CartPole-v1", balance, sized(500)),
            "CartPole: gymnax": with_gymnax(sized(16_384)),
            "CartPole: Gymnasium's vector environment": gymnasium_vector(sized(4096)),
            "CartPole: Gymnasium loop": gymnasium_loop(sized(200)),
            "inventory: vhat, default method": with_vhat(shop, refill, sized(300_000)),
            "inventory: Python loop": shop_loop(sized(5000)),
        }
    )
    header("vhat", "against", "speed-up", "target")
    for own, peer, target in (
        ("CartPole: vhat, compiled policy", "CartPole: gymnax", 4),
        ("CartPole: vhat, compiled policy", "CartPole: Gymnasium loop", 300),
        ("CartPole: vhat, batched policy", "CartPole: Gymnasium's vector environment", 2),
        ("inventory: vhat, default method", "inventory: Python loop", 40),
    ):
        row(own, peer, ratio(found[own] / found[peer]), f"{target}×")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
