-- The proxy that training.py drives. Unlike the benchmark's, it has faults that strike.
local scheme, address = param("scheme", "http"), param("address", "127.0.0.1:9000")

local api = dependency("api", {
  upstream = scheme .. "://" .. address,
  resilience = param("engine", false) and {
    retry = { budget = {}, backoff = { base = "1ms" } },
    breaker = {},
    idempotency = {},
  } or nil,
})

api:inject(fault.latency("1ms"), { chance = "2%" })
if scheme == "http" or scheme == "h2c" then
  api:inject(fault.status(503), { chance = "5%", match = { path = "/items/*" } })
end
