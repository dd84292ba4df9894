"""The steps that the fit and `read` share: joining rows, and making logits. None of them guesses."""
