"""It credits an account in a transaction, and repeats that when the connection breaks."""
import os
import time

import redis

MENDED = os.environ.get("MENDED") == "1"

# Since version 6, redis-py would by default repeat the transaction itself, even in the twin.
store = redis.Redis("127.0.0.1", int(os.environ["REDIS_PORT"]), socket_timeout=0.5, retry=None)
payment = f"payment:{os.getpid()}:{time.time_ns()}"
for attempt in range(3):
    try:
        if not (MENDED and attempt and store.exists(payment)):
            store.pipeline().incrby("balance", 10).set(payment, 1).execute()
        break
    except redis.RedisError:
        time.sleep(0.1)
else:
    raise SystemExit("the credit failed")
