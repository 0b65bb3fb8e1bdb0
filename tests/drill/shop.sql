CREATE TABLE stock AS SELECT generate_series(1, 100) AS id, 1000000 AS units
