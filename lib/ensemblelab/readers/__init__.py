"""From the files that people save to aligned logits. docs/your-models.md gives the rules."""
