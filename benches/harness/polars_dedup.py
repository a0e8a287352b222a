"""Prints the first record of each `req.id` in a JSON Lines file, with polars."""

import sys

import polars as pl

is_first = pl.col("req").struct.field("id").is_first_distinct()
pl.scan_ndjson(sys.argv[1]).filter(is_first).sink_ndjson(sys.stdout.buffer)
