"""Scores, masks, memory and top-k. Recommending and evaluating both come through here."""
