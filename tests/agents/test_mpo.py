import numpy as np
import pytest
from scipy import optimize, special

from tests.agents import reference
from tests.agents.harness import (
    ACTIONS,
    ROWS,
    SAMPLES,
    Learner,
    assert_near,
    equations,
    traced_update,
)

BOUNDS = np.array([[0.3], [40.0]])  # one that the update exceeds, and one that it keeps


def updated(per_dimension):
    learner = Learner(
        "mpo",
        max_grad_norm=None,
        kl_per_dimension=per_dimension,
        kl_weights_bound=0.2,
        kl_mean_bound=BOUNDS[0, 0],
        kl_std_bound=BOUNDS[1, 0],
        dual_learning_rate=0.03,
    )
    raw = np.array([[0.5, -1, 2], [-2, 0.3, -0.5]])[:, : ACTIONS if per_dimension else 1]
    return learner.holding({"duals/online": raw}).update()


def e_step(step):
    """The samples `[samples, batch, action]`, their weights, and η."""
    assert step.noise[1].shape == (ROWS, SAMPLES, ACTIONS)
    obs, judges = step.batch.obs, step.old("critic/target")
    mean, std = reference.gaussian(step.old("actor/target"), obs)
    samples = mean + std * step.noise[1].swapaxes(0, 1)
    q = np.array([reference.critics(judges, obs, np.tanh(u))[0] for u in samples])

    def dual(eta):
        return eta * 0.2 + eta * special.logsumexp(q / eta, axis=0, b=1 / SAMPLES).mean()

    eta = optimize.minimize_scalar(dual, bounds=(1e-6, 100), options={"xatol": 1e-9}).x
    return samples, special.softmax(q / eta, axis=0), eta


def kls(step, actor, per_dimension):
    old_mean, old_std = reference.gaussian(step.old("actor/target"), step.batch.obs)
    mean, std = reference.gaussian(actor, step.batch.obs)
    of_mean = (mean - old_mean) ** 2 / (2 * old_std**2)
    of_std = np.log(std / old_std) + old_std**2 / (2 * std**2) - 0.5
    each = np.array([of_mean.mean(0), of_std.mean(0)])
    return each if per_dimension else each.sum(1, keepdims=True)


def test_critics_bootstrap_from_the_target_policy_without_entropy():
    step = updated(per_dimension=True)
    batch = step.batch
    action, _ = reference.squashed(step.old("actor/target"), batch.next_obs, step.noise[0])
    q = reference.critics(step.old("critic/target"), batch.next_obs, action).min(0)
    step.assert_descends("critic", reference.critic_loss(batch, batch.reward + batch.discount * q))


@pytest.mark.parametrize("per_dimension", [True, False])
def test_the_actor_fits_the_weighted_samples_under_its_kl_penalties(per_dimension):
    step = updated(per_dimension)
    samples, weights, eta = e_step(step)
    old_mean, old_std = reference.gaussian(step.old("actor/target"), step.batch.obs)
    multipliers = np.logaddexp(0, step.before["duals/online"])

    def loss(w):
        mean, std = reference.gaussian(w, step.batch.obs)
        fit = reference.log_normal(samples, mean, old_std)
        fit += reference.log_normal(samples, old_mean, std)
        return -(weights * fit).sum(0).mean() + (multipliers * kls(step, w, per_dimension)).sum()

    step.assert_descends("actor", loss)
    step.assert_reports(eta=eta, kl_weights=0.2)


@pytest.mark.parametrize("per_dimension", [True, False])
def test_each_dual_descends_its_own_slack_at_the_dual_rate(per_dimension):
    step = updated(per_dimension)
    raw, kl = step.before["duals/online"], kls(step, step.old("actor/online"), per_dimension)
    slope = special.expit(raw) * (BOUNDS - kl)
    assert slope.min() < 0 < slope.max()
    assert_near(step.after["duals/optimizer/mu"], 0.1 * slope)  # Adam's first step
    assert_near(step.after["duals/online"], raw - 0.03 * np.sign(slope))
    step.assert_reports(kl_mean=kl[0].mean(), kl_std=kl[1].mean())


@pytest.mark.parametrize(("per_dimension", "count"), [(True, ACTIONS), (False, 1)])
def test_the_duals_start_where_they_are_told_to(per_dimension, count):
    start = {"initial_dual_mean": 10, "initial_dual_std": 1000}
    duals = Learner("mpo", kl_per_dimension=per_dimension, **start).weights("duals")["online"]
    assert_near(duals, [[10] * count, [1000] * count])


@pytest.mark.parametrize(("updates", "tau"), [(98, 0), (99, 1)])
def test_both_targets_are_copied_on_every_hundredth_update(updates, tau):
    step = Learner("mpo").update(updates=updates)
    step.assert_follows("actor", tau)
    step.assert_follows("critic", tau)


def test_the_update_never_leaves_the_device():
    operations = {eqn.primitive.name for eqn in equations(traced_update(Learner("mpo")))}
    assert "dot_general" in operations
    assert not [name for name in operations if "callback" in name]
