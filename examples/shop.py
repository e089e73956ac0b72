"""A shop's mail and nightly update.

python examples/shop.py orders.csv last-week.csv
"""

import sys

import nextlike

orders, last_week = sys.argv[1:]
model = nextlike.fit(orders, output="shop.nextlike")

mail = model.recommend(all=True, k=5, seen="only")
mail.to_parquet("buy-it-again.parquet")

customer = mail["user"].iloc[0]
print("New to you:", model.recommend(customer, k=3, seen="exclude"), sep="\n")

bestseller = model.catalogue()["item"].iloc[0]
print("Like the bestseller:", model.similar(bestseller, k=3), sep="\n")

# The file is locked while it changes, and saved only if all of the block succeeds.
with nextlike.editing("shop.nextlike") as model:
    model.update(last_week)
    model.forget(customer)
print("On last week's new orders:", model.last_update, sep="\n")
