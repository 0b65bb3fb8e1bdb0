"""The load for an idle server: none, once it has had a moment to finish starting."""
import time

time.sleep(0.3)
print("ready", flush=True)
time.sleep(60)
