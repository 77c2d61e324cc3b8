-- A quiet region needs a long time to see enough calls fail. With the signal it opens as soon as half
-- of all replicas have, and a region that fails alone is too few to open the rest.
-- To run it through a real Redis: --set store=redis://localhost:6379 --set settle=4s
local store, settle = param("store", "memory"), param("settle", "500ms")

local function regions(group, quorum)
  local list = {}
  for i, region in ipairs({ { "eu", 100 }, { "us", 100 }, { "ap", 6 } }) do
    list[i] = dependency(group .. "-" .. region[1], {
      replicas = 2,
      resilience = {
        breaker = {
          min_calls = 10,
          window = "5s",
          open_for = "1s",
          signal = quorum and { store = store, group = group, quorum = quorum },
        },
      },
    })
    list[i]:load({ rate = region[2] })
  end
  return list
end

scenario("a quiet region opens much sooner with the signal, and all close afterwards", function()
  local alone = regions("alone", false)
  local signalled = regions("signalled", "50%")
  sleep(settle)
  for i = 1, 3 do
    alone[i]:inject(fault.status(503), { optional = true })
    signalled[i]:inject(fault.status(503), { optional = true })
  end
  local outage = phase("outage", "2s")
  expect(signalled[3]:stats(outage).time_to_open):below("1s")
  record("with_signal", signalled[3]:stats(outage).time_to_open)

  alone[3]:wait_for("open", "30s")
  expect(alone[3]:stats().time_to_first_open - outage.start):above("1.5s")
  record("alone_first_replica", alone[3]:stats().time_to_first_open - outage.start)

  for _, region in ipairs(signalled) do
    region:heal()
  end
  for _, region in ipairs(signalled) do
    region:wait_for("closed", "15s")
  end
  local after = phase("afterwards", "1s")
  for _, region in ipairs(signalled) do
    expect(region:stats(after).opens):equals(0)
  end
end)

scenario("a failure in one region alone opens no other", function()
  local eu, us, ap = table.unpack(regions("local", "50%"))
  sleep(settle)
  eu:inject(fault.status(503))
  local outage = phase("outage", "3s")
  expect(eu:stats(outage).replicas_opened):equals(2)
  expect(us:stats(outage).opens):equals(0)
  expect(ap:stats(outage).opens):equals(0)
end)
