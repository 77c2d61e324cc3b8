-- Leaves a member's answer to an order.
redis.call("RPUSH", KEYS[1], ARGV[1])
return redis.call("PEXPIRE", KEYS[1], 10000)
