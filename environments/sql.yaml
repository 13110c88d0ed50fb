kind: Environment
name: sql
description: SQL over CSV, Parquet and JSON files with DuckDB, for tables too large for pandas.
instructions: Query a file by its path, as in duckdb.sql(f"from '{path}'"). Everything in `default` is here too.
extends: default
packages: [duckdb]
check: |
  import duckdb
  duckdb.sql("select range as n from range(5)").write_parquet("numbers.parquet")
  assert duckdb.sql("select sum(n) as total from 'numbers.parquet'").df()["total"][0] == 10
