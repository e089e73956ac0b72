"""A seeded, made-up film log with readable titles, for a first run that needs no data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nextlike.data.fields import Array

GENRES = {
    "Sci-Fi": "Orbit Android Nebula Colony Signal",
    "Crime": "Heist Alibi Detective Witness Ransom",
    "Romance": "Promise Wedding Letter Waltz Summer",
    "Horror": "Cellar Haunting Ritual Scarecrow Crypt",
    "Western": "Canyon Sheriff Stampede Frontier Outlaw",
    "Comedy": "Roommate Vacation Mix-Up Reunion Intern",
}
ADJECTIVES = ("Last", "Silent", "Crimson", "Lost", "Midnight", "Golden")
SERIES_SUFFIXES = ("", " II", " III")
START_TIME = 1_700_000_000


def demo_data(users: int = 800, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Make ratings and films. People keep to two genres, follow a series in order, and rate by taste and quality."""
    rng = np.random.default_rng(seed)
    films = _list_films()
    genre = pd.factorize(films["genre"])[0]
    place_in_series = np.arange(len(films)) % len(SERIES_SUFFIXES)
    series_quality = rng.normal(0, 0.6, len(films) // len(SERIES_SUFFIXES))
    quality = np.repeat(series_quality, len(SERIES_SUFFIXES)) - 0.25 * place_in_series
    rows = [
        (user, film + 1, rating, time)
        for user in range(1, users + 1)
        for film, rating, time in _simulate_user(rng, genre, place_in_series, quality)
    ]
    films.insert(0, "film_id", np.arange(1, len(films) + 1))
    return pd.DataFrame(rows, columns=["user_id", "film_id", "rating", "timestamp"]), films


def _list_films() -> pd.DataFrame:
    rows = [
        (f"The {adjective} {noun}{suffix}", genre)
        for genre, nouns in GENRES.items()
        for noun in nouns.split()
        for adjective in ADJECTIVES
        for suffix in SERIES_SUFFIXES
    ]
    return pd.DataFrame(rows, columns=["title", "genre"])


def _simulate_user(
    rng: np.random.Generator, genre: Array, place_in_series: Array, quality: Array
) -> Iterator[tuple[int, float, int]]:
    """Yield one user's events as (film, rating, time). The arrays have an entry for each film."""
    is_favourite = np.isin(genre, rng.choice(len(GENRES), 2, replace=False))
    appeal = np.exp(quality * 1.5) * np.where(place_in_series == 0, 1, 0.1)
    weights = appeal * np.where(is_favourite, 12, 1)
    generosity = rng.normal(0, 0.4)
    time = START_TIME + int(rng.integers(0, 10_000_000))
    sequel = None
    for _ in range(rng.integers(8, 40)):
        film = sequel or int(rng.choice(len(weights), p=weights / weights.sum()))
        weights[film] = 0
        opinion = rng.normal(2.8 + quality[film] + 0.7 * is_favourite[film] + generosity, 0.5)
        rating = np.clip(round(2 * opinion) / 2, 0.5, 5)
        time += int(rng.exponential(200_000)) + 60
        yield film, rating, time
        has_unseen_sequel = place_in_series[film] < len(SERIES_SUFFIXES) - 1 and weights[film + 1]
        sequel = film + 1 if has_unseen_sequel and rng.random() < (rating - 1) / 5 else None
