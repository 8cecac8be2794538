"""Your own hidden layers, for any algorithm. From the command:

polyak train sac Pendulum-v1 --network examples/own_network.py:Residual --steps 10000
"""

import equinox as eqx
import jax

import polyak


class Residual(eqx.Module):
    """Maps one vector to another. Polyak adds the batch axis, the heads and the target copies."""

    embed: eqx.nn.Linear
    block: eqx.nn.MLP
    dropout: eqx.nn.Dropout

    def __init__(self, inputs, key):
        embed_key, block_key = jax.random.split(key)
        self.embed = eqx.nn.Linear(inputs, 64, key=embed_key)
        self.block = eqx.nn.MLP(64, 64, width_size=128, depth=1, key=block_key)
        self.dropout = eqx.nn.Dropout(0.01)  # on only in the network that is taking a step

    def __call__(self, x, *, key):
        x = self.embed(x)
        return jax.nn.relu(x + self.dropout(self.block(x), key=key))


def main(steps=10_000):
    return polyak.train(polyak.SAC(network=Residual), "Pendulum-v1", steps=steps)


if __name__ == "__main__":
    print(polyak.evaluate(main().policy, "Pendulum-v1").mean)
