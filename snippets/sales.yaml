kind: Module
name: sales_data.py
file: sales_data.py
---
kind: Snippet
name: top-products
description: The products that sold most in a region. Takes sales.csv as its input.
mode: function
modules: [sales_data.py]
parameters:
  region: {type: string, description: Sales region, enum: [north, south, east, west]}
  count: {type: integer, default: 5}
code: |
  from sales_data import load

  rows = load().query("region == @region", local_dict={"region": <<region>>})
  totals = rows.groupby("product", as_index=False)["amount"].sum()
  return totals.nlargest(<<count>>, "amount").to_dict("records")
---
kind: Snippet
name: sales-workbook
description: A workbook with a sheet of monthly totals for each region. Takes sales.csv as its input.
mode: script
modules: [sales_data.py]
code: |
  import pandas as pd
  from sales_data import load

  with pd.ExcelWriter("sales.xlsx") as book:
      for region, rows in load().groupby("region"):
          rows.groupby(rows["date"].dt.strftime("%Y-%m"))["amount"].sum().to_excel(book, sheet_name=region)
