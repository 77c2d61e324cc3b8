-- One operation on an idempotency key: a hash of payload, token and, once it is done, answer.
local key, action, payload, token, lifetime_ms, answer = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

local kind = redis.call("TYPE", key).ok
if kind ~= "none" then
  local held = kind == "hash" and redis.call("HMGET", key, "payload", "token", "answer") or {}
  if not held[1] or not held[2] or redis.call("PTTL", key) < 0 then
    return { "malformed" }
  elseif action == "claim" and held[1] ~= payload then
    return { "mismatch" }
  elseif action == "claim" and held[3] then
    return { "done", held[3] }
  elseif action == "claim" or held[2] ~= token or held[3] then
    return { "started" }
  end
end

if action == "release" then
  redis.call("DEL", key)
  return { "ok" }
elseif action == "finish" then
  redis.call("HSET", key, "payload", payload, "token", token, "answer", answer)
else
  redis.call("HSET", key, "payload", payload, "token", token)
end
redis.call("PEXPIRE", key, lifetime_ms)
return { "ok" }
