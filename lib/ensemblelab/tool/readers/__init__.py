"""From the files that people save to aligned logits. docs/score-files.md gives the rules.

    files, labels ──infer──> layout ──> ensemble.json
    files, layout ──read──> scores

Only `infer/` may guess, and only a fit calls it. Each part imports only from those below it:

- `infer/` finds the layout from the validation files and their labels.
- `read/` finds new scores by that layout.
- `assembly` makes one Problem of what either has found.
- `checks/` hold the scores against the labels. They may ask, but they never read a score in another way.
- `tables/` join rows, and turn a member's scores into logits.
- `files/` open what was saved. Each table or array becomes a `Source`, which the other parts fill in.
"""
