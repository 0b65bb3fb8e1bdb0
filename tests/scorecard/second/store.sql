-- The shop's tables: 20 customers with 170 orders each.
CREATE TABLE orders (id int PRIMARY KEY, customer int, cents int);
INSERT INTO orders SELECT n, n % 20, 500 + n * 37 % 9000 FROM generate_series(0, 3399) n;
CREATE INDEX ON orders (customer);
CREATE TABLE shipments (id int PRIMARY KEY, state text);
INSERT INTO shipments SELECT id, (ARRAY['packed', 'sent', 'delivered'])[id % 3 + 1] FROM orders;
ANALYZE;
