-- Returns Redis's time, and the id and the card of each live member.
local roll, presence_prefix = KEYS[1], ARGV[1]

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local members = {}
for i, id in ipairs(redis.call("ZRANGEBYSCORE", roll, now + 1, "+inf")) do
  local card = redis.pcall("HGET", presence_prefix .. id, "card")
  members[i] = { id, type(card) == "string" and card or "" }
end
return { now, members }
