import subprocess
import sys

PROGRAM = """
import vhat
from numba.core import event

with event.install_recorder("numba:compile") as compiles:
    for name in "CartPole-v1", "MountainCar-v0", "Pendulum-v1":
        print(vhat.evaluate(name, steps=1_000_000, seed=0).measured.value)
    learned = vhat.optimize("MountainCar-v0", method=vhat.Sarsa(), features=vhat.Tiles(), steps=100_000, seed=0)
    print(learned.returns.sum())
print(len(compiles.buffer))
"""


def test_a_second_process_compiles_nothing_for_classic_control_and_gets_the_same_answers():
    first, second = (subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() for _ in range(2))
    assert second == [*first[:-1], "0"]
    cart, car, pendulum = map(float, second[:3])
    assert 10 < cart < 40
    assert car == -200
    assert -1600 < pendulum < -900
