"""Sums sales by region, and saves the result as a table and a chart."""

import matplotlib.pyplot as plt
import pandas as pd

sales = pd.read_csv("sales.csv")
totals = sales.groupby("region")["amount"].sum().sort_values(ascending=False)
print(totals.to_markdown())
totals.to_csv("totals.csv")

totals.plot.bar(title="Sales by region", rot=0)
plt.savefig("totals.png")
