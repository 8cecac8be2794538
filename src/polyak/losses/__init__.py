"""The maths of the learning rules, as functions of arrays.

Nothing here knows of networks, and nothing needs the rest of Polyak. Functions accept any
leading batch axes, and discounts are data: pass γ·(1 − terminated), or γⁿ after n steps.
Arrays that could be mistaken for each other are keyword-only.
"""

from polyak.losses.discrete import (
    double_q_value,
    dueling,
    epsilon_greedy,
    greedy,
    max_value,
    soft_max_value,
    softmax_entropy,
    softmax_policy,
    take,
    votes,
)
from polyak.losses.distributional import categorical_projection, quantile_weights, without_largest
from polyak.losses.gaussian import gaussian_log_prob, squashed_gaussian
from polyak.losses.mpo import decoupled_fit, decoupled_kl, mpo_temperature, mpo_weights
from polyak.losses.policy import smoothed_action, temperature_loss
from polyak.losses.popart import Moments, preserve_outputs, update_moments
from polyak.losses.td import huber, lambda_returns, masked_mean, td_target, weighted_td_loss

__all__ = [
    "Moments",
    "categorical_projection",
    "decoupled_fit",
    "decoupled_kl",
    "double_q_value",
    "dueling",
    "epsilon_greedy",
    "gaussian_log_prob",
    "greedy",
    "huber",
    "lambda_returns",
    "masked_mean",
    "max_value",
    "mpo_temperature",
    "mpo_weights",
    "preserve_outputs",
    "quantile_weights",
    "smoothed_action",
    "soft_max_value",
    "softmax_entropy",
    "softmax_policy",
    "squashed_gaussian",
    "take",
    "td_target",
    "temperature_loss",
    "update_moments",
    "votes",
    "weighted_td_loss",
    "without_largest",
]
