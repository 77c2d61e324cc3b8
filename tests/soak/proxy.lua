-- Three ways to the same nginx.
local address = param("address", "127.0.0.1:9000")

dependency("plain", { upstream = "http://" .. address })

dependency("engine", {
  upstream = "http://" .. address,
  resilience = {
    -- Only `read` is meant to pass. A reader that stalls spends the time of `attempt`.
    timeout = { connect = "5s", read = "1s", attempt = "15s", total = "15s" },
    retry = { attempts = 3, backoff = { base = "10ms" } },
    breaker = { window = 30, min_calls = 20, error_rate = "50%", open_for = "200ms" },
    -- There is room for all the steady clients, but not for a burst.
    bulkhead = { limit = 16, queue = 4 },
  },
})

dependency("tcp", { upstream = "tcp://" .. address })

-- The other protocols, each to a server of its own.
for _, name in ipairs({ "http2", "grpc", "postgres", "redis" }) do
  local upstream = param(name, "")
  if upstream ~= "" then
    dependency(name, { upstream = upstream })
  end
end
