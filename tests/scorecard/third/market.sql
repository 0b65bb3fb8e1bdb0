-- The tables of market.py.
CREATE TABLE orders AS SELECT n AS id, n % 5 AS seller FROM generate_series(1, 1200) n;
CREATE TABLE lines AS SELECT n % 1200 + 1 AS ord, n AS cents FROM generate_series(1, 6000) n;
CREATE TABLE wallets AS SELECT n AS seller, 0 AS cents FROM generate_series(0, 4) n;
