-- A quiet region needs a long time to see enough calls fail. With the signal it opens as soon as half
-- of all replicas have, and a region that fails alone is too few to open the rest.
-- To run it through a real Redis: --set store=redis://localhost:6379 --set settle=4s
local store, settle = param("store", "memory"), param("settle", "500ms")

local REGIONS = {
  { name = "eu", replicas = 2, rate = 100 },
  { name = "us", replicas = 2, rate = 100 },
  { name = "ap", replicas = 1, rate = 2 },
}

local function regions(group, quorum)
  local list = {}
  for i, region in ipairs(REGIONS) do
    local signal = quorum and { store = store, group = group, quorum = quorum }
    list[i] = dependency(group .. "-" .. region.name, {
      replicas = region.replicas,
      resilience = { breaker = { window = 10, error_rate = "50%", open_for = "1s", probes = 1, signal = signal } },
    })
    list[i]:load({ rate = region.rate })
  end
  return list
end

scenario("a quiet region opens much sooner with the signal, and all close afterwards", function()
  local alone = regions("alone", false)
  local signalled = regions("signalled", "50%")
  sleep(settle)
  for i in ipairs(REGIONS) do
    alone[i]:inject(fault.status(503))
    signalled[i]:inject(fault.status(503))
  end
  local outage = phase("outage", function()
    alone[3]:wait_for("open", "10s")
  end)
  local without, with = alone[3]:stats(outage), signalled[3]:stats(outage)
  record("time_to_open_alone", without.time_to_open)
  record("time_to_open_with_the_signal", with.time_to_open)
  expect(without.time_to_open):above("1.5s")
  expect(with.time_to_open):below("1s")

  for _, region in ipairs(signalled) do
    region:heal()
  end
  sleep("2.5s")
  local after = phase("afterwards", "1s")
  for _, region in ipairs(signalled) do
    expect(region:stats(after).open_time):equals(0)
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
