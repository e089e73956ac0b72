"""A seeded, made-up film log with readable titles, for a first run that needs no data."""

import numpy as np
import pandas as pd

GENRES = {
    "Sci-Fi": "Orbit Android Nebula Colony Signal",
    "Crime": "Heist Alibi Detective Witness Ransom",
    "Romance": "Promise Wedding Letter Waltz Summer",
    "Horror": "Cellar Haunting Ritual Scarecrow Crypt",
    "Western": "Canyon Sheriff Stampede Frontier Outlaw",
    "Comedy": "Roommate Vacation Mix-Up Reunion Intern",
}
ADJECTIVES = ("Last", "Silent", "Crimson", "Lost", "Midnight", "Golden")
PARTS = ("", " II", " III")


def demo_data(users: int = 800, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Ratings and films. People keep to two genres, follow a series in order, and rate by taste and quality."""
    rng = np.random.default_rng(seed)
    films = pd.DataFrame(
        [
            (f"The {adjective} {noun}{part}", genre)
            for genre, nouns in GENRES.items()
            for noun in nouns.split()
            for adjective in ADJECTIVES
            for part in PARTS
        ],
        columns=["title", "genre"],
    )
    genre = pd.factorize(films["genre"])[0]
    part = np.arange(len(films)) % len(PARTS)
    quality = np.repeat(rng.normal(0, 0.6, len(films) // len(PARTS)), len(PARTS)) - 0.25 * part
    appeal = np.exp(quality * 1.5) * np.where(part == 0, 1, 0.1)
    rows = []
    for user in range(1, users + 1):
        taste = np.isin(genre, rng.choice(len(GENRES), 2, replace=False))
        chance, generosity = appeal * np.where(taste, 12, 1), rng.normal(0, 0.4)
        time, sequel = 1_700_000_000 + int(rng.integers(0, 10_000_000)), None
        for _ in range(rng.integers(8, 40)):
            film = sequel or int(rng.choice(len(films), p=chance / chance.sum()))
            chance[film] = 0
            rating = np.clip(
                round(2 * rng.normal(2.8 + quality[film] + 0.7 * taste[film] + generosity, 0.5)) / 2, 0.5, 5
            )
            time += int(rng.exponential(200_000)) + 60
            rows.append((user, film + 1, rating, time))
            follows = part[film] < len(PARTS) - 1 and chance[film + 1] and rng.random() < (rating - 1) / 5
            sequel = film + 1 if follows else None
    films.insert(0, "film_id", np.arange(1, len(films) + 1))
    return pd.DataFrame(rows, columns=["user_id", "film_id", "rating", "timestamp"]), films
