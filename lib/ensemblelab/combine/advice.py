"""Which candidate to use. benchmarks/quality.py measures the rule on real data."""

from collections.abc import Mapping

from ensemblelab.combine.methods import METHODS, Complexity, Method
from ensemblelab.combine.results import Recommendation
from ensemblelab.combine.scoring import Scored, Scorer

NEGLIGIBLE = 0.1  # a lead below this share of its 95% margin of error does not pay for a more complex method
ALIKE = 0.2  # two candidates all but agree if their difference has this share of the margin of a lead over guessing


def simplest_near(goal: Scored, scorer: Scorer, scored: Mapping[str, Scored], complexity: Mapping[str, int]) -> str:
    near = [name for name in scored if not scorer.beats(goal, scored[name], NEGLIGIBLE)]
    return min(near, key=lambda name: (complexity[name], -scorer.merit(scored[name])))


def margin(scorer: Scorer, first: Scored, second: Scored) -> float:
    _, low, high = scorer.difference(first, second)
    return (high - low) / 2


def recommend(
    scorer: Scorer, member: str, alone: Scored, crossed: dict[str, Scored], methods: Mapping[str, Method] | None = None
) -> Recommendation:
    """The simplest candidate that is all but as good as the best, judged out of fold.

    A metric of ranks or decisions is too ragged to choose by. It only rules out the candidates that it shows to be
    worse, and squared error chooses among the rest. A candidate that fits nothing still wins if it all but agrees with
    that choice, since squared error would then only reward a calibration that the metric ignores.
    """
    methods = methods or METHODS[scorer.problem.schema.task]
    alone_name = ""  # a member may share its name with a method
    complexity = {alone_name: Complexity.MEMBER} | {name: methods[name].complexity for name in crossed}
    candidates = {name: crossed.get(name, alone) for name in sorted(complexity, key=complexity.__getitem__)}
    top_name = max(candidates, key=lambda name: scorer.merit(candidates[name]))
    top = candidates[top_name]
    name, prior = simplest_near(top, scorer, candidates, complexity), scorer.prior()
    if guide := scorer.guide:
        plausible = {name: c.guide for name, c in candidates.items() if c.guide and not scorer.beats(top, c)}
        name = simplest_near(max(plausible.values(), key=guide.merit), guide, plausible, complexity)
        choice = candidates[name]
        close = ALIKE * margin(scorer, choice, prior)
        fitting_nothing = {n: candidates[n] for n in plausible if complexity[n] <= Complexity.FIXED}
        alike = {n: c for n, c in fitting_nothing.items() if margin(scorer, choice, c) <= close}
        name = simplest_near(choice, scorer, alike | {name: choice}, complexity)
    chosen = candidates[name]
    return Recommendation(
        name or member,
        is_member=name == alone_name,
        value=chosen.values[scorer.metric.name],
        gain=scorer.difference(chosen, alone),
        top=top_name or member,
        top_lead=scorer.difference(top, chosen),
        beats_prior=scorer.beats(chosen, prior),
        top_gains=scorer.beats(top, alone),
        guide=scorer.guide.metric.name if scorer.guide else "",
    )
