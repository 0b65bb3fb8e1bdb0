"""Load for Redis: fills it, and then lists keys by a pattern between plain GETs."""
import os
import time

import redis

store = redis.Redis("127.0.0.1", int(os.environ["PORT"]))
store.eval("for i = 1, 150000 do redis.call('set', 'user:' .. i, i) end", 0)
print("ready", flush=True)
for number in range(2000):
    store.get(f"user:{number}")
    store.keys("*:session:*")
    time.sleep(0.01)
