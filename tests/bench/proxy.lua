-- The proxy that is measured. With `identity`, a file of a certificate and its key, it serves TLS.
local scheme, address = param("scheme", "http"), param("address", "127.0.0.1:9000")
local has_engine, identity, delay = param("engine", false), param("identity", ""), param("delay", 0)

local api = dependency("api", {
  upstream = scheme .. "://" .. address,
  tls = identity ~= "" and { cert = identity, key = identity } or nil,
  upstream_tls = identity ~= "" and { verify = false } or nil,
  resilience = has_engine and { retry = { budget = {} }, breaker = {}, idempotency = {} } or nil,
})

-- The engine's hop then takes a socket, with TLS.
if has_engine and identity ~= "" then
  api:inject(fault.tls("expired"), { nth = 1000000 })
end

if delay > 0 then
  api:inject(fault.latency(delay .. "ms"))
elseif scheme ~= "tcp" then
  api:inject(fault.status(503), { match = { path = "/never" } })
end
