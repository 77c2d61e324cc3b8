-- A member shows that it is alive, drops the orders that it has done, and fetches the rest.
-- Returns Redis's time, when the member joined, and the orders. A member that Redis had forgotten
-- joins afresh, and so learns that it may have missed an order.
local roll, presence, inbox = KEYS[1], KEYS[2], KEYS[3]
local id, card, known_joined, done = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]) or 0
local LIFETIME_MS = 3000

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local held = redis.call("HMGET", presence, "joined", "dropped")
local joined, dropped = tonumber(held[1]), tonumber(held[2])
if not joined or not dropped or (tonumber(redis.call("ZSCORE", roll, id)) or 0) <= now then
  joined, dropped = now, 0
  -- A full Redis refuses only a script's first write, and never a DEL.
  redis.call("HSET", presence, "joined", joined)
  redis.call("DEL", inbox)
elseif joined == tonumber(known_joined) and done > dropped then
  redis.call("LTRIM", inbox, done - dropped, -1)
  dropped = done
end
redis.call("HSET", presence, "card", card, "joined", joined, "dropped", dropped)
redis.call("ZADD", roll, now + LIFETIME_MS, id)
redis.call("ZREMRANGEBYSCORE", roll, "-inf", now)
for _, key in ipairs(KEYS) do
  redis.call("PEXPIRE", key, LIFETIME_MS)
end
return { now, joined, redis.call("LRANGE", inbox, 0, 99) }
