-- Load with no engine. Latency counts from when a request was due, so it shows any lag.
local rate, length = param("rate", 1000), param("length", "5s")
local api = dependency("api")

scenario("steady load", function()
  api:load({ rate = rate })
  local stats = api:stats(phase("load", length))
  record("requests", stats.requests)
  expect(stats.failed):equals(0)
  expect(stats.p99):below("50ms")
end)
