CREATE TABLE customers AS SELECT id, 'name ' || id AS name FROM generate_series(1, 200) AS id
CREATE TABLE stock AS SELECT id, 1000000 AS units FROM generate_series(1, 10) AS id
CREATE TABLE events AS SELECT id FROM generate_series(1, 50000) AS id
