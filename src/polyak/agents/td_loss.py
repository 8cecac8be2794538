"""The loss between predicted values and their targets, for every kind of critic."""

from collections.abc import Callable
from dataclasses import dataclass

from jaxtyping import Array, Float

from polyak import losses
from polyak.core.errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class TDLoss:
    """`scale` times the weighted Huber loss, or the user's function, for each prediction."""

    threshold: float | None = None
    clip_after_weighting: bool = False
    scale: float = 1.0
    user: Callable[[Array, Array], Array] | None = None

    def __call__(
        self,
        prediction: Float[Array, "*batch"],
        target: Float[Array, "*batch"],
        weight: Float[Array, "*#batch"],
    ) -> Float[Array, "*batch"]:
        if self.user is None:
            return self.scale * losses.weighted_td_loss(
                target - prediction,
                weight=weight,
                threshold=self.threshold,
                clip_after_weighting=self.clip_after_weighting,
            )
        loss = self.user(prediction, target)
        if getattr(loss, "shape", None) != prediction.shape:
            raise SettingsError(
                "critic_loss(prediction, target) must return one loss for each prediction, "
                f"with shape {prediction.shape}, so that rows can be weighted."
            )
        return weight * loss
