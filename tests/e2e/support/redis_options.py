"""Options with which every version of redis-py sends a test's commands once, and no others."""
import redis

# Since version 5 it would name itself on each connection, and since 6 repeat a broken command.
PLAIN = {"retry": None,
         **({"lib_name": None, "lib_version": None} if redis.VERSION >= (5,) else {})}
