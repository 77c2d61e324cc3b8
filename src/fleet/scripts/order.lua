-- Puts an order in the inbox of each of the members, whose ids have spaces between them.
local inbox_prefix, ids, order = ARGV[1], ARGV[2], ARGV[3]

for id in ids:gmatch("%S+") do
  redis.pcall("RPUSH", inbox_prefix .. id, order)
  redis.pcall("PEXPIRE", inbox_prefix .. id, 10000)
end
return 0
