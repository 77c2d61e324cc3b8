-- For unit/net/test_hops.c, which compares what each scenario records with and without sockets.
-- Nothing here depends on how fast the machine is.
local address = param("address", "127.0.0.1:1")

local ENGINE = {
  retry = { attempts = 2, backoff = { base = "100us" }, budget = false },
  breaker = false,
  timeout = { connect = "1m", attempt = "1m", read = "1m", total = "2m" },
}
local HOP_BY_HOP = {
  ["Keep-Alive"] = "timeout=5",
  ["Proxy-Authorization"] = "Basic c2VjcmV0",
  ["Proxy-Authenticate"] = "Basic",
  Upgrade = "example",
  Cookie = { "a=1", "b=2" },
}
local MOCK = { latency = "100us", headers = HOP_BY_HOP, body = ("m"):rep(40) }

local HTTP = {
  { path = "/sized" },
  { path = "/chunked", headers = HOP_BY_HOP },
  { path = "/sized", method = "POST", body = "b", idempotency_key = true },
}
local UNUSUAL_HTTP = {
  { path = "/sized", method = "HEAD" },
  { path = "/empty", method = "DELETE" },
  { path = "/hints", method = "PUT", body = "b", headers = { Expect = "100-continue" } },
  { path = "/web", method = "POST", body = "", headers = { ["Content-Type"] = "application/grpc-web" } },
  { path = "/sized", method = "PUT", body = ("b"):rep(300000) },
  { path = "/broken" },
  { path = "/sized", headers = { Host = { "one.test", "two.test" } } },
}
local GRPC = {
  { grpc = "shop.Catalog/Get", body = "item" },
  { grpc = "shop.Orders/Add", body = "order", headers = HOP_BY_HOP },
}

local FAULTS = {
  fault.status(503, { headers = HOP_BY_HOP }),
  fault.status(204),
  fault.rate_limit({ limit = 1, per = "1h" }),
  fault.latency("1ms", { direction = "both" }),
  fault.bandwidth("20KB"),
  fault.reset(),
  fault.reset({ at = "response" }),
  fault.reset({ at = "body" }),
  fault.truncate(3),
  fault.corrupt(),
  fault.refuse(),
  fault.dns("nxdomain"),
  fault.dns("servfail", { keep_connections = true }),
  fault.reset_stream("REFUSED_STREAM"),
  fault.reset_stream("CANCEL", { at = "body" }),
  fault.goaway(),
  fault.goaway("abrupt"),
  fault.max_streams(1),
  fault.grpc("UNAVAILABLE"),
  fault.grpc("ABORTED", { after_messages = 1 }),
}
local HANGS = { fault.hang(), fault.hang({ at = "response" }), fault.hang({ at = "body" }) }
local OPTIONAL = { optional = true }

local TIMES = { latency = true, ["retry-after"] = true, ["grpc-retry-pushback-ms"] = true }

local function without_times(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, item in pairs(value) do
    if not TIMES[key] then
      copy[key] = without_times(item)
    end
  end
  return copy
end

local function ask(dep, request)
  return without_times(dep:request(request))
end

local function await_hit(rule)
  repeat
    sleep("1ms")
  until rule:hits() > 0
end

-- Requests enter at `front`, and faults are injected into `back`, which has those `options`.
local function exercise(front, back, requests, options)
  local step = 0
  -- Each new connection makes one lookup, so this counts them.
  local dials

  local function heal()
    back:heal()
    dials = back:inject(fault.dns("slow", { delay = "1us", keep_connections = true }), OPTIONAL)
  end

  local function note(replies)
    local before = dials:hits()
    heal()
    local after = ask(front, requests[1])
    step = step + 1
    record("step " .. step, { replies = replies, after = after, dials = { before, dials:hits() } })
  end

  local function ask_each(list)
    local replies = {}
    for i, request in ipairs(list) do
      replies[i] = ask(front, request)
    end
    return replies
  end

  -- Calls `act` once `holding` has hit a request.
  local function interrupt(holding, act)
    local rule = back:inject(holding, OPTIONAL)
    note((parallel(function()
      return ask(front, requests[1])
    end, function()
      await_hit(rule)
      act()
      rule:stop()
    end)))
  end

  heal()
  note(ask_each(requests))
  note(ask_each(requests == HTTP and UNUSUAL_HTTP or requests))

  local faults = { table.unpack(FAULTS) }
  faults[#faults + 1] = options.tls and fault.tls("expired") or nil
  for _, each in ipairs(faults) do
    back:inject(each, OPTIONAL)
    note(ask_each(requests))
    interrupt(fault.latency("1h"), function()
      back:inject(each, OPTIONAL)
    end)
  end
  interrupt(fault.latency("1h"), function()
    back:inject(fault.connect_timeout(), OPTIONAL)
  end)

  for _, each in ipairs(HANGS) do
    interrupt(each, function() end)
  end
  if options.tls then
    interrupt(fault.tls("stall"), function() end)
  end
  if options.resilience then
    interrupt(fault.connect_timeout(), function() end)
  else
    -- The kernel counts no hits to wait for, and this request can only time out.
    back:inject(fault.connect_timeout(), OPTIONAL)
    note({ ask(front, { path = requests[1].path, grpc = requests[1].grpc, timeout = "20ms" }) })
  end

  back:heal()
  back:inject(fault.status(503), { chance = "30%" })
  back:inject(fault.reset(), { chance = "30%" })
  local before = front:stats().requests
  front:load({ rate = 2000, duration = "20ms", path = requests[1].path, grpc = requests[1].grpc })
  repeat
    sleep("5ms")
  until front:stats().requests == before + 40
  expect(step):above(#FAULTS)
end

local function declare(name, options)
  options.host_header = "api.test"
  options.grpc = { reads = { "shop.Catalog/*" } }
  return dependency(name, options)
end

local function direct(name, requests, options)
  local dep = declare(name, options)
  scenario(name, function()
    exercise(dep, dep, requests, options)
  end)
end

local function indirect(name, requests, upstream, front_of)
  local back = declare(name .. "_back", { upstream = upstream, resilience = ENGINE })
  local front = declare(name, front_of(back))
  scenario(name, function()
    exercise(front, back, requests, { resilience = ENGINE })
  end)
end

local http, h2c = "http://" .. address, "h2c://" .. address
direct("plain", HTTP, { upstream = http })
direct("mock", HTTP, { mock = MOCK })
direct("engine", HTTP, { upstream = http, resilience = ENGINE })
direct("engine_to_http2", HTTP, { upstream = h2c, resilience = ENGINE })
direct("endpoints", HTTP, { mock = MOCK, endpoints = 2, replicas = 2, resilience = ENGINE })
direct("tls", HTTP, { upstream = http, tls = true, resilience = ENGINE })
direct("grpc", GRPC, { upstream = h2c })
direct("grpc_mock", GRPC, { mock = MOCK, resilience = ENGINE })
indirect("layer", HTTP, http, function(back)
  return { upstream = back, resilience = ENGINE }
end)
-- To `back`, these two are callers from outside.
indirect("outside", HTTP, http, function(back)
  return { upstream = back.url }
end)
indirect("outside_grpc", GRPC, h2c, function(back)
  return { upstream = "h2c://" .. back.address }
end)

local quick = dependency("quick")
scenario("impatient_script", function()
  quick:inject(fault.status(503), { duration = "5ms" })
  local asked = 0
  repeat
    asked = asked + 1
  until quick:request().status == 200 or asked == 20000
  record("recovered", asked < 20000)
  expect(asked):above(0)
end)
