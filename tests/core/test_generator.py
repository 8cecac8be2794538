"""The generator's draws pass for independent and uniform, in the ways that training uses them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from polyak.core.keys import Stream, derive, root, standard

N = 2**16
LEAST_P = 1e-4  # for each of about 30 comparisons


def key(seed=0, stream=Stream.ACT, counter=0):
    return derive(jnp.asarray(root(seed)), stream, counter)


def first_bits(keys):
    return jax.vmap(jax.random.bits)(keys)


SOURCES = {
    "one key": lambda: jax.random.bits(key(), (N,)),
    "counters": lambda: first_bits(jax.vmap(lambda n: key(counter=n))(jnp.arange(N))),
    "splits": lambda: first_bits(jax.random.split(key(), N)),
    "seeds": lambda: first_bits(
        jax.vmap(lambda r: derive(r, Stream.ACT))(np.array([root(seed) for seed in range(N)]))
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_byte_is_uniform_and_neighbours_are_independent(source):
    words = np.asarray(jax.jit(SOURCES[source])())
    high, low = words >> 28, words & 15
    columns = [*words.view(np.uint8).reshape(N, 4).T]
    columns += [16 * x[::2] + x[1::2] for x in (high, low)]
    for column in columns:
        assert stats.chisquare(np.bincount(column, minlength=256)).pvalue > LEAST_P


def test_each_bit_of_a_seed_flips_each_bit_drawn_half_of_the_time():
    roots = np.random.default_rng(0).integers(2**32, size=(2048, 1, 2), dtype=np.uint32)
    flips = np.kron(np.eye(2, dtype=np.uint32), np.uint32(1) << np.arange(32, dtype=np.uint32)).T
    draw = jax.jit(jax.vmap(jax.vmap(lambda r: jax.random.bits(derive(r, Stream.ACT)))))
    changed = np.asarray(draw(roots)) ^ np.asarray(draw(roots ^ flips[None]))
    shares = np.unpackbits(changed[..., None].view(np.uint8), axis=-1).mean(0)
    assert shares.shape == (64, 32)
    assert np.abs(shares - 0.5).max() < 5 * 0.5 / 2048**0.5


def test_a_million_keys_of_two_streams_are_all_different():
    counters = jnp.arange(500_000)
    keys = [jax.vmap(lambda n, s=s: key(0, s, n))(counters) for s in (Stream.ACT, Stream.UPDATE)]
    words = np.concatenate([jax.random.key_data(each) for each in keys])
    assert len(np.unique(words.view(np.uint64))) == 1_000_000


def test_normal_draws_are_normal():
    assert stats.kstest(jax.random.normal(key(), (N,)), "norm").pvalue > LEAST_P


def test_an_environments_key_works_with_a_sampler_that_takes_only_the_default_kind():
    assert float(jax.random.poisson(standard(key()), 3.0, (4096,)).mean()) == pytest.approx(3, 0.05)
