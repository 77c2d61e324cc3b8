-- TLS and DNS on real sockets, with no file and no server but Squall.
local api = dependency("api", { tls = true, resilience = { retry = { attempts = 2 } } })

scenario("a sound certificate is accepted, and an expired one is not", function()
  expect(api:request().status):equals(200)
  api:inject(fault.tls("expired"))
  expect(api:request().error):equals("tls")
end)

scenario("a failed lookup is retried", function()
  api:inject(fault.dns("servfail"), { first = 1 })
  local reply = api:request()
  expect(reply.status):equals(200)
  expect(reply.attempts):equals(2)
end)
