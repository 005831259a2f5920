"""Writes the fixtures beside it. Needs `pip install duckdb pyarrow`."""

from pathlib import Path

import duckdb
import pyarrow.parquet

ROWS = """
SELECT * FROM (VALUES
  (18446744073709551615::UBIGINT, 'Café', 0.1::FLOAT, -0.05::DECIMAL(9, 2),
   1234567890123456789012::DECIMAL(38, 0), DATE '9999-12-31',
   TIMESTAMPTZ '2020-01-31 10:30:00.5+01', TIMESTAMP_NS '1969-12-31 23:59:59.123456789',
   TIME '09:30:00', ['a', NULL, 'b'], {'name': 'x', 'seen': [TIMESTAMP_NS '2020-01-31']},
   [{'n': 1}, {'n': 2}], MAP {'k': true}, UUID '123e4567-e89b-12d3-a456-426614174000',
   'hi'::BLOB),
  (2, NULL, 'NaN', NULL, NULL, NULL, NULL, NULL, NULL, [], NULL, NULL, NULL, NULL, NULL)
) AS rows(id, title, ratio, price, big, day, "at", nanos, clock, tags, author, items, flags,
          uuid, _payload)
"""

folder = Path(__file__).parent
duckdb.sql(ROWS).write_parquet(str(folder / "duckdb.parquet"))
table = pyarrow.parquet.read_table(folder / "duckdb.parquet")
pyarrow.parquet.write_table(
    table, folder / "pyarrow.parquet", compression="zstd", row_group_size=1
)
