-- The mail service's messages, with an index on the sender as it is written.
CREATE TABLE messages (id int, sender text, subject text) WITH (parallel_workers = 0);
CREATE VIEW numbers AS SELECT n FROM generate_series(1, 250000) n;
INSERT INTO messages SELECT n, 'user' || n % 20000 || '@shop.example', 'Re: ' || n FROM numbers;
CREATE INDEX ON messages (sender);
VACUUM ANALYZE messages;
