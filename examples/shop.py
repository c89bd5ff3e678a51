"""A shop that orders stock each day. Try ``vhat evaluate examples.shop:shop --policy examples.shop:refill``."""

import vhat


def reset(rng):
    return 10


def step(stock, order, rng):
    stock = min(stock + order, 20)
    sold = min(stock, rng.poisson(3.0))
    profit = 4.0 * sold - 2.0 * order - 0.1 * stock
    return stock - sold, profit, rng.random() < 0.01


shop = vhat.Simulation(reset, step, actions=9)
refill = vhat.Policy.from_function(lambda stock: 8 * (stock < 5), compiled=True)
