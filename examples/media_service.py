"""A home page's rows, from ratings and a file of films with a `genres` column.

python examples/media_service.py ratings.csv movies.csv
"""

import sys

import nextlike

ratings, movies = sys.argv[1:]
model = nextlike.fit(ratings, item_features=movies)

rows = {
    "Watch next": model.recommend(1, k=3),
    "Comedies for you": model.recommend(1, k=3, where="genres=Comedy", rank_by="both"),
    "Less known": model.recommend(1, k=3, tail=1),
}
for heading, row in rows.items():
    print(heading, row[["title", "like"]], sep="\n")

loved, watched = model.catalogue()["item"].iloc[:2]
history = [{"item": loved, "rating": 5}, watched]
best = model.recommend(history=history, k=1)
print("For a visitor:", best["title"].iloc[0])
print("Because of:", model.explain(item=best["item"].iloc[0], history=history), sep="\n")
