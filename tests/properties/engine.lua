-- What must hold for any settings and any faults. Each seed draws a new stack of layers.
local draw = require("draw")

local CALLERS, CALLS_EACH = 6, 12
local LOAD_RATE, LOAD_SECONDS = 40, 4
local LOAD_REQUESTS = LOAD_RATE * LOAD_SECONDS
local HISTOGRAM_ERROR = 1.01

local alternate = dependency("alternate", { mock = draw.mock(), resilience = {} })

local layers = {} -- The first is the one that callers use.
local depth = math.random(3)
local native_layer = math.random(depth)
for i = depth, 1, -1 do
  local settings = draw.resilience(alternate, i == native_layer)
  local retry = settings.retry or {}
  layers[i] = {
    name = "layer " .. i,
    settings = settings,
    fallback = settings.fallback or {},
    attempts = retry.attempts or retry.maxAttempts or 1,
    replicas = math.random(3),
  }
  layers[i].dependency = dependency(layers[i].name, {
    upstream = i < depth and layers[i + 1].dependency or nil,
    mock = i == depth and draw.mock() or nil,
    resilience = settings,
    replicas = layers[i].replicas,
  })
end
local top = layers[1].dependency

local function path_of(number)
  return "/call/" .. number
end

-- Returns each caller's requests with their replies, once the load has ended too.
local function storm()
  for _ = 1, math.random(4) do
    layers[math.random(depth)].dependency:inject(draw.fault())
  end
  if math.random() < 0.5 then
    alternate:inject(draw.fault())
  end
  local load = draw.request("/load")
  load.rate, load.duration = LOAD_RATE, LOAD_SECONDS .. "s"
  top:load(load)

  local calls, callers = {}, {}
  for caller = 1, CALLERS do
    callers[caller] = function()
      for _ = 1, CALLS_EACH do
        sleep(draw.time(1, 400))
        local call = { request = draw.request(path_of(#calls + 1)) }
        calls[#calls + 1] = call
        call.reply = top:request(call.request)
      end
    end
  end
  parallel(function()
    sleep(LOAD_SECONDS .. "s")
  end, table.unpack(callers))
  return calls
end

scenario("every request is accounted for once", function()
  local calls
  local during = phase("storm", function()
    calls = storm()
    sleep("1ms")
  end)
  local stats = top:stats(during)
  expect(stats.requests, "requests"):equals(#calls + LOAD_REQUESTS)
  expect(stats.unfinished, "unfinished"):equals(0)

  -- With no load, the callers' own count of each outcome must be Squall's.
  local seen = { ok = 0, failed = 0, rejected = 0, fallback = 0 }
  local after = top:stats(phase("callers alone", function()
    for _ = 1, 2 * CALLS_EACH do
      local outcome = top:request(draw.request("/load")).outcome
      seen[outcome] = seen[outcome] + 1
      sleep(draw.time(1, 100))
    end
  end))
  expect({ ok = after.ok, failed = after.failed, rejected = after.rejected, fallback = after.fallbacks }):equals(seen)
  expect(top:stats().requests, "the phases add up"):equals(stats.requests + after.requests)

  for _, layer in ipairs(layers) do
    layer.dependency:heal()
  end
  sleep("5m")
  for i, layer in ipairs(layers) do
    local whole = layer.dependency:stats()
    if whole.requests > 0 then
      expect(whole.in_flight + whole.unfinished, layer.name .. ": left over"):equals(0)
    end
    if i > 1 then
      local above = layers[i - 1].dependency:stats()
      expect(whole.requests, layer.name .. ": requests"):equals(above.requests > 0 and above.forwarded or 0)
    end
  end
end)

scenario("attempts are never exceeded", function()
  -- These count what reaches each layer's faults, whatever the engine says that it sent.
  local witnesses = {}
  for i, layer in ipairs(layers) do
    witnesses[i] = {}
    for number = 1, CALLERS * CALLS_EACH do
      local when = { match = { path = path_of(number) }, optional = true }
      witnesses[i][number] = layer.dependency:inject(fault.latency("1ms"), when)
    end
  end
  for number, call in ipairs(storm()) do
    local request, most = call.request, 1
    local is_repeatable = request.method ~= "POST" or request.idempotency_key
    expect(call.reply.attempts, "attempts"):at_most(is_repeatable and layers[1].attempts or 1)
    for i, layer in ipairs(layers) do
      if request.method ~= "GET" and layer.fallback.queue then
        break -- A queue's deliveries have no limit.
      end
      most = most * (is_repeatable and layer.attempts or 1)
      expect(witnesses[i][number]:hits(), layer.name .. ": attempts seen"):at_most(most)
    end
  end
end)

-- An alternate gets a total of its own. A lone attempt that waits for nothing has its own limit.
local function deadline_of(layer)
  local settings = layer.settings
  local total = ms(settings.timeout.total)
  local may_wait = settings.bulkhead or (settings.breaker or {}).like == "cockatiel"
  local first = (layer.attempts > 1 or may_wait) and total or math.min(total, ms(settings.timeout.attempt))
  return first + (layer.fallback.alternate and total or 0)
end

scenario("deadlines are never exceeded", function()
  for _, call in ipairs(storm()) do
    expect(call.reply.latency, "latency"):at_most(math.min(deadline_of(layers[1]), ms(call.request.timeout or "30s")))
  end
  for _, layer in ipairs(layers) do
    local stats = layer.dependency:stats()
    if stats.requests > 0 then
      expect(stats.max, layer.name .. ": the slowest"):at_most(deadline_of(layer) * HISTOGRAM_ERROR)
    end
  end
end)

scenario("once faults stop, the native breaker closes", function()
  storm()
  for _, layer in ipairs(layers) do
    layer.dependency:heal()
  end
  sleep("5s") -- Calls that met a fault have ended by then.
  -- From the bottom up, since a layer is healthy only when those below it are.
  for i = depth, 1, -1 do
    local layer = layers[i]
    if layer.settings.breaker then
      local load = layer.dependency:load({ rate = 40, headers = { ["Cache-Control"] = "no-cache" } })
      sleep("100ms") -- The storm may never have reached this layer, and an idle breaker proves nothing.
      layer.dependency:wait_for("closed", (2 * draw.LONGEST_OPEN_MS + 1900) .. "ms")
      load:stop()
    end
  end
end)
