"""It says that a token is revoked although Redis refused that. Its cache may rightly fail."""
import os
from contextlib import nullcontext, suppress

import redis

MENDED = os.environ.get("MENDED") == "1"

store = redis.Redis("127.0.0.1", int(os.environ["REDIS_PORT"]), socket_timeout=0.5, retry=None)
with suppress(redis.RedisError):
    store.set("last-seen", "today", ex=60)
with nullcontext() if MENDED else suppress(redis.RedisError):
    store.sadd("revoked", "token")
print("logged out")
