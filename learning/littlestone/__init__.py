"""Private proper learning of Littlestone classes, after Ghazi, Golowich, Kumar and Manurangsi.

The maths works on matrices: `hypotheses`, `dimension`, `irreducibility`, `lists`, `selection`,
`proper` and `sanitizer`. The other modules connect it to records, configs and releases.
"""

from unlearnd.learning.learner import Family, imported_on_use
from unlearnd.learning.littlestone.config import RuleConfig

FAMILY = Family(
    methods=("littlestone",),
    config=RuleConfig,
    learner=imported_on_use(f"{__name__}.learner:RuleLearner"),
    predictor=imported_on_use(f"{__name__}.predictor:RulePredictor"),
    advice=imported_on_use(f"{__name__}.build:advice"),
    exact=True,
)
