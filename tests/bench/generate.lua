-- Load with no engine. Latency counts from when a request was due, so it shows any lag.
local rate, length = param("rate", 1000), param("length", "5s")
local takes_socket = param("takes_socket", false)
local api = dependency("api", { tls = takes_socket or nil })

scenario("steady load", function()
  if takes_socket then
    api:inject(fault.tls("expired"), { nth = 1000000 })
  end
  api:load({ rate = rate })
  local stats = api:stats(phase("load", length))
  record("requests", stats.requests)
  record("failed", stats.failed)
  expect(stats.failed):equals(0)
  expect(stats.p99):below("50ms")
end)
