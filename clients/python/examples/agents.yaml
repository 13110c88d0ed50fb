kind: Environment
name: sales
description: Sales figures. Revenue and totals by region, product and month.
examples: [Total the sales revenue by product, Compare the revenue of each region]
extends: default
instructions: Amounts are in euros. Round them to cents.
---
kind: Agent
name: programmer
environments: [sales]
rate_limit: 60/min
---
kind: Agent
name: sales-operator
code: false
snippets: [top-products, sales-workbook]
rate_limit: 60/min
