"""The keys of a convex model's section."""

from unlearnd.schemas.config import Count, Loss, ModelConfig, Positive, Probability, Scope

METHOD_NAMES = ("checked", "descent", "perfect", "regularized", "regularized-weak", "distributed")


class ConvexConfig(ModelConfig, frozen=True, kw_only=True):
    """None stands for a default that depends on other keys."""

    loss: Loss | None = None
    l2: Positive | None = None
    epsilon: Positive = 1.0
    delta: Probability = 1e-5
    noise: Positive | None = None
    scope: Scope = "all"
    huber_width: Positive = 0.1
    iterations: Count | None = None
    radius: Positive | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise is not None and self.iterations is not None:
            raise ValueError("give noise or iterations, not both: each is derived from the other")
        classes = len(self.label.classes or ())
        fitting = ["softmax"] if classes > 2 else ["logistic", "softmax"]
        if not classes:
            fitting = ["ridge", "huber"]
        if self.loss not in fitting:
            choices = " or ".join(f'"{loss}"' for loss in fitting)
            raise ValueError(f"this label needs loss = {choices}")
