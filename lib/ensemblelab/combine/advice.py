"""Which candidate to use."""

from collections.abc import Mapping

from ensemblelab.combine.methods import METHODS, Complexity, Method
from ensemblelab.combine.results import Recommendation
from ensemblelab.combine.scoring import Scored, Scorer


def recommend(
    scorer: Scorer, member: str, alone: Scored, crossed: dict[str, Scored], methods: Mapping[str, Method] | None = None
) -> Recommendation:
    """The simplest candidate that the top one does not beat beyond noise, judged out of fold."""
    methods = methods or METHODS[scorer.problem.schema.task]
    candidates = [
        (Complexity.MEMBER, member, alone),
        *((methods[name].complexity, name, scored) for name, scored in crossed.items()),
    ]
    candidates.sort(key=lambda candidate: (candidate[0], -scorer.merit(candidate[2])))
    _, top_name, top = max(candidates, key=lambda candidate: scorer.merit(candidate[2]))
    complexity, name, scored = next(candidate for candidate in candidates if not scorer.beats(top, candidate[2]))
    return Recommendation(
        name,
        is_member=complexity == Complexity.MEMBER,
        value=scored.values[scorer.metric.name],
        gain=scorer.difference(scored, alone),
        top=top_name,
        top_lead=scorer.difference(top, scored),
        beats_prior=scorer.beats(scored, scorer.prior()),
        top_gains=scorer.beats(top, alone),
    )
