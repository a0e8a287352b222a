"""Prints the first record of each `req.id` in a JSON Lines file, with polars."""

import sys

import polars as pl

# Decoding one field of each line is faster than scan_ndjson, which decodes and encodes them all.
record = pl.first().str.json_decode(pl.Struct({"req": pl.Struct({"id": pl.String})}))
is_first = record.struct.field("req").struct.field("id").is_first_distinct()
firsts = pl.scan_lines(sys.argv[1]).filter(is_first)
firsts.sink_csv(sys.stdout.buffer, include_header=False, quote_style="never")
