"""The Super Learner of the paper's section 3: softmax(Σ w_j s_j), for the members' logits s and learnt weights w.

The weights minimise the negative log-likelihood (NLL) of the labels y of n held-out examples:

    loss(w) = −(1/n) Σ_i log softmax(Σ_j w_j s_ij)[y_i]

It is convex in w, so `newton.minimise` finds its one minimum; `newton.LogitLoss` computes it. On the scale of
probabilities, Σ_j w_j softmax(s_ij) takes the place of the softmax, and `newton.MixtureLoss` computes that.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ensemblelab.core.arrays import Floats, Integers, part_of, subsample
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.errors import EnsembleWarning, InputError, check_option
from ensemblelab.core.member_scores import MemberScores, precision_for
from ensemblelab.core.newton import CONSTRAINTS, MixtureLoss, Solution, logit_loss, minimise
from ensemblelab.core.predictors import SCALES, Form, weighted_average
from ensemblelab.core.temperature import fit_temperature
from ensemblelab.core.validation import check_finite

ROUGH_STEPS = 10  # in float32; a fit that needs more is ill-conditioned, and needs the digits of float64
OUTSIZE = 1000  # a mean gap between logits that would saturate the softmax, and leave Newton's method no curvature


class SuperLearner(Combiner):
    """One weight for each member, chosen to minimise the negative log-likelihood of held-out labels.

    Parameters
    ----------
    constraint : {"none", "nonnegative", "simplex", "l1"}
    bound : float
        On Σ|w|, under "l1".
    scale : {"logit", "probability"}
        Weight the scores before the softmax, or after it. "probability" needs the simplex.
    tol : float
        The fit ends when the Newton decrement, about twice the loss still to be gained, is below this.
    max_iter : int
        The most Newton steps.

    Attributes
    ----------
    weights_ : ndarray of shape (members,)
    loss_, optimality_ : float
        The NLL, and the Newton decrement, at those weights.
    n_iter_ : int
    converged_, separable_ : bool

    Examples
    --------
    >>> from ensemblelab import load_library
    >>> library, members = load_library(), ["resnet110-run0", "vgg16", "nin"]
    >>> model = SuperLearner("simplex").fit(library.logits("validation", members), library.labels("validation"))
    >>> members[model.weights_.argmax()]
    'resnet110-run0'
    >>> model.predict_proba(library.logits("test", members)).shape
    (10000, 10)
    """

    def __init__(
        self,
        constraint: str = "none",
        bound: float = 10.0,
        scale: str = "logit",
        tol: float = 1e-9,
        max_iter: int = 200,
    ) -> None:
        self.constraint = constraint
        self.bound = bound
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        check_option("constraint", self.constraint, CONSTRAINTS)
        check_option("scale", self.scale, SCALES)
        if self.scale == "probability" and self.constraint != "simplex":
            raise InputError(f"scale='probability' needs constraint='simplex'; got {self.constraint!r}.")
        if not 0 < self.bound < np.inf:
            raise InputError(f"bound must be positive and finite; got {self.bound!r}.")

        solution = self._solve(logits, labels, sample_weight)
        self.weights_, self.loss_ = solution.point.weights, solution.point.loss
        self.optimality_, self.n_iter_ = solution.gap, solution.iterations
        self.converged_, self.separable_ = solution.gap <= self.tol, solution.separable

        if self.separable_:
            message = "The scores are separable, so larger weights would always fit better. Stopped at finite ones."
            warnings.warn(message, EnsembleWarning, stacklevel=3)
        elif not self.converged_:
            message = (
                f"The Super Learner stopped after {self.n_iter_} steps, about {solution.gap:.1e} from the optimum."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif self.constraint != "none" and self.loss_ >= np.log(logits.shape[2]) - 1e-6:
            message = "No allowed weights beat a uniform guess: the members look worse than chance. Check class order."
            warnings.warn(message, EnsembleWarning, stacklevel=3)

    def _solve(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None) -> Solution:
        """Minimises the NLL in float32 where that will do, and goes on in float64 if it does not converge soon."""
        with np.errstate(invalid="ignore"):  # scores that are not finite are named below
            weights = self._start(logits, labels, sample_weight)
        solution = None
        for precision in dict.fromkeys([precision_for(logits), np.float64]):
            with np.errstate(invalid="ignore", over="ignore"):
                if self.scale == "logit":
                    objective = logit_loss(logits, labels, sample_weight, precision)
                else:
                    objective = MixtureLoss(logits, labels, sample_weight)
                start = objective.at(weights)
            if not np.isfinite([start.loss, *start.gradient]).all():
                continue
            steps = self.max_iter if precision is np.float64 else min(self.max_iter, ROUGH_STEPS)
            solution = minimise(objective, start, self.constraint, self.bound, self.tol, steps)
            if solution.gap <= self.tol:
                break
            weights = solution.point.weights
        if solution is None:
            check_finite(np.asarray(logits))
            raise InputError(f"Scores as large as {np.abs(logits).max():g} overflow; rescale them.")
        return solution

    def _start(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None) -> Floats:
        """Finds feasible weights near the optimum: the plain average, at the temperature that suits a sample."""
        weights = np.ones(logits.shape[1])
        if self.scale == "logit":  # an outsize member starts with a weight that undoes its scale
            few = np.asarray(logits[subsample(len(labels), 100)], np.float64)
            spreads = np.abs(few - few[..., :1]).mean((0, 2))  # (members,)
            is_outsize = np.isfinite(spreads) & (spreads > OUTSIZE)
            weights[is_outsize] /= spreads[is_outsize]
        if self.constraint == "simplex":
            return weights / weights.sum()

        weights /= len(weights)
        rows = subsample(len(labels), 1000)
        rounded = weights.astype(precision_for(logits))
        mean = logits[rows].map(lambda block: rounded @ block)  # (rows, classes)
        if np.isfinite(mean).all():
            weights /= fit_temperature(mean, labels[rows], part_of(sample_weight, rows))
        return weights * min(1, self.bound / weights.sum()) if self.constraint == "l1" else weights

    def _check_finite(self, logits: Floats) -> None:
        """Checks only on the probability scale. On the other, the first loss shows any score that is not finite."""
        if self.scale != "logit":
            check_finite(logits)

    @property
    def form(self) -> Form:
        return weighted_average(self.weights_, self.scale)
