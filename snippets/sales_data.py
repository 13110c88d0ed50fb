"""Reads the sales file that the example snippets work on."""

import os

import pandas as pd


def load() -> pd.DataFrame:
    return pd.read_csv(f"{os.environ['INPUT_DIR']}/sales.csv", parse_dates=["date"])
