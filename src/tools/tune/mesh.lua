-- The trials that `squall tune` puts Istio's or Envoy's settings through, and the settings that it
-- tries beside today's. It is an ordinary scenario file; the command gives it its params.
local format = param("format", "istio")
local resilience = param("resilience", {}) ---@type table
local keys = param("keys", {}) ---@type table<string, {part: string, key: string}> By the config's own names.
local today = param("today", {}) ---@type table<string, any>
local vary = param("vary", nil) ---@type table<string, any[]> Given only when the settings are to be listed.
local rate = param("rate", 50)
local other_rates = param("other_rates", {}) ---@type number[]
local replicas = param("replicas", 1)
local endpoints = param("endpoints", 3)
local error_rate = param("error_rate", 0.01)
local latency = param("latency", { p50 = "20ms", p99 = "200ms" })
local slowest_ms = param("slowest_ms", 200) -- Of ordinary calls.

local AMPLIFICATION_LIMIT = 3
local RETURN_LIMIT_SECONDS = 360

local names = {} ---@type table<string, string> The config's, by the engine's keys.
resilience.balancer = resilience.balancer or {}
resilience.breaker = resilience.breaker
  or { like = "envoy", enforcing_success_rate = 0, enforcing_consecutive_gateway_failure = 100 }
for name, place in pairs(keys) do
  local value = param(name, today[name])
  names[place.key] = name
  if value ~= "none" then
    resilience[place.part][place.key] = place.key == "panic_threshold" and value / 100 or value
  end
end
-- Istio drops the whole retry policy when it has no retries.
if format == "istio" and resilience.retry.num_retries == 0 then
  resilience.timeout.attempt = "10m"
end

---A service under some rate of requests.
---@class MeshRun
---@field service squall.Dependency
---@field rate number Over its replicas.
---@field replicas integer
---@field is_main boolean It is at the rate that the figures are for.

---@param run MeshRun
---@param name string
---@param value? number
local function figure(run, name, value)
  if run.is_main then
    record(name, value)
  end
end

---@param seconds number
---@return string
local function duration(seconds)
  return ("%.3fs"):format(seconds)
end

---Each replica judges each endpoint by the calls that it sends there.
---@param run MeshRun
---@return number
local function outage_seconds(run)
  return math.min(math.max(60, 50 * endpoints * run.replicas / run.rate), 6 * 3600)
end

---@param run MeshRun
---@return squall.Load
local function start_load(run)
  local load = run.service:load({ rate = run.rate, arrivals = "poisson" })
  sleep("2s")
  return load
end

---@param run MeshRun
---@param stats squall.Stats
local function count_failures(run, stats)
  figure(run, "failed_requests", stats.requests - stats.ok)
end

---Runs a fault on some endpoints. It is healed before its figures are read, which ends any hang.
---@param run MeshRun
---@param harm squall.Fault
---@param count integer Of the endpoints.
---@return squall.Stats whole
---@return squall.Stats first Of the first endpoint.
local function fail_some(run, harm, count)
  local load, list = start_load(run), {}
  for i = 1, count do
    list[i] = i
  end
  run.service:inject(harm, { endpoint = list, optional = true })
  local outage = phase("outage", duration(outage_seconds(run)))
  load:stop()
  run.service:heal()
  return run.service:stats(outage), run.service:stats(outage, { endpoint = 1 })
end

---@alias MeshTrial fun(run: MeshRun)

---@type MeshTrial
local function ordinary_day(run)
  local seconds = math.min(math.max((run.is_main and 20000 or 5000) / run.rate, 30), 20 * 3600)
  local load = start_load(run)
  local day = phase("ordinary", duration(seconds))
  load:stop()
  local stats = run.service:stats(day)
  figure(run, "ordinary_timeouts", stats.timeouts / math.max(stats.attempts, 1))
  figure(run, "ordinary_hours", seconds / 3600)
  figure(run, "false_opens_per_day", stats.opens * 24 * 3600 / seconds)
  expect(stats.opens, "ejections"):equals(0)
end

---@param harm squall.Fault
---@param record_name string
---@return MeshTrial
local function one_endpoint(harm, record_name)
  return function(run)
    local whole, first = fail_some(run, harm, 1)
    figure(run, "endpoint_outage_length", 1000 * outage_seconds(run))
    figure(run, record_name, first.time_to_open)
    count_failures(run, whole)
    local measure = ("replicas that ejected it within %.0fs"):format(outage_seconds(run))
    expect(first.replicas_opened, measure):equals(run.replicas)
  end
end

---@type MeshTrial
local function half_of_the_endpoints(run)
  local whole = fail_some(run, fault.status(503), endpoints // 2)
  figure(run, "success_with_half_failing", whole.success_rate)
  count_failures(run, whole)
  expect(whole.rejected, "requests refused"):equals(0)
end

---The mock has no limit to its capacity, so this allows what most services can take: twice their share.
---@param run MeshRun
---@param stretch squall.Phase
local function expect_spread(run, stretch)
  local share, most = 2 * run.service:stats(stretch).attempts / endpoints, 0
  for endpoint = 1, endpoints > 1 and endpoints or 0 do
    most = math.max(most, run.service:stats(stretch, { endpoint = endpoint }).requests)
  end
  expect(most, "requests to the busiest endpoint"):at_most(math.floor(share + 5 * math.sqrt(share) + 5))
end

---@type MeshTrial
local function short_outage(run)
  local load = start_load(run)
  run.service:inject(fault.status(503), { optional = true })
  sleep(duration(outage_seconds(run) / 6))
  run.service:heal()
  local after = phase("after", duration(outage_seconds(run) / 6))
  load:stop()
  local stats = run.service:stats(after)
  figure(run, "refused_after_an_outage", stats.rejected)
  count_failures(run, stats)
  expect(stats.rejected, "requests refused"):equals(0)
  expect_spread(run, after)
end

---Which failures are retried depends on the conditions, so it takes the worse of two kinds.
---@type MeshTrial
local function amplification(run)
  local most = 0
  start_load(run)
  for _, harm in ipairs({ fault.refuse(), fault.status(503) }) do
    run.service:inject(harm, { optional = true })
    local stats = run.service:stats(phase("outage", duration(math.max(200 / run.rate, 2))))
    run.service:heal()
    most = math.max(most, stats.amplification or 0)
  end
  figure(run, "amplification", most)
  expect(most, "attempts for each request"):at_most(AMPLIFICATION_LIMIT)
end

---An endpoint comes back by the clock, so no traffic is needed.
---@type MeshTrial
local function recovery(run)
  fail_some(run, fault.status(503), 1)
  local start, was_ejected = now(), run.service:state() ~= "closed"
  while run.service:state() ~= "closed" and now() - start < 1000 * RETURN_LIMIT_SECONDS do
    sleep("1s")
  end
  local is_back = run.service:state() == "closed"
  figure(run, "return_limit", was_ejected and 1000 * RETURN_LIMIT_SECONDS or nil)
  figure(run, "time_to_return", was_ejected and is_back and now() - start or nil)
  expect(run.service:state(), ("its state %ds later"):format(RETURN_LIMIT_SECONDS)):equals("closed")
end

---More traffic can eject by mistake, and less can keep an endpoint from being ejected.
---@type {name: string, run: MeshTrial, alone: boolean?, less: boolean?, more: boolean?}[]
local TRIALS = {
  { name = "an ordinary day ejects nothing", run = ordinary_day, alone = true, more = true },
  { name = "an endpoint that fails is ejected", run = one_endpoint(fault.status(503), "time_to_eject"), less = true },
  { name = "an endpoint that is down is ejected", run = one_endpoint(fault.refuse(), "time_to_eject_when_down") },
  { name = "an endpoint that hangs is ejected", run = one_endpoint(fault.hang(), "time_to_eject_when_hung") },
  { name = "with half of the endpoints failing, nothing is refused", run = half_of_the_endpoints },
  { name = "after a short outage, enough endpoints serve", run = short_outage, alone = true, more = true },
  { name = "retries at most triple the load", run = amplification, alone = true },
  { name = "an endpoint that recovers comes back", run = recovery },
}

-- Replicas are alike, so at the other rates one stands for all.
for index, each in ipairs({ rate, table.unpack(other_rates) }) do
  local is_main = index == 1
  for _, trial in ipairs(TRIALS) do
    if (endpoints > 1 or trial.alone) and (is_main or trial[each < rate and "less" or "more"]) then
      scenario((is_main and "" or ("at %g a second, "):format(each)) .. trial.name, function()
        local count = is_main and replicas or 1
        local service = dependency("service", {
          mock = { latency = latency, error_rate = error_rate },
          endpoints = endpoints,
          replicas = count,
          resilience = resilience,
        })
        local run = { service = service, rate = each * count / replicas, replicas = count, is_main = is_main }
        trial.run(run)
      end)
    end
  end
end

---@param base table
---@param changes table By the engine's keys, or the config's names.
---@return table
local function with(base, changes)
  local setting = {}
  for name, value in pairs(base) do
    setting[name] = value
  end
  for key, value in pairs(changes) do
    local name = names[key] or keys[key] and key
    if name then
      setting[name] = value
    end
  end
  return setting
end

---A short sample misses rare ejections, so this is the shortest run that twice the ordinary errors
---bring less than once a day.
---@return integer
local function shortest_streak()
  local streak, calls = 3, 24 * 3600 * math.max(rate, table.unpack(other_rates))
  while streak < 25 and calls * (2 * error_rate) ^ streak >= 1 do
    streak = streak + 1
  end
  return streak
end

---@return table[]
local function suggestions()
  local common = with(today, {
    enforcing_consecutive_5xx = 100,
    split_external_local_origin_errors = false,
    num_retries = math.min(today[names.num_retries], AMPLIFICATION_LIMIT - 1),
    base_ejection_time = "30s",
  })
  if today[names.total] == "none" and today[names.attempt] == "none" then
    common = with(common, { total = ("%ds"):format(math.ceil(slowest_ms * 10 / 1000)) })
  end
  -- Every try must fit in the total, with room for the waits between them.
  local total, each = tonumber(common[names.total]:sub(1, -2)), tonumber(common[names.attempt]:sub(1, -2))
  local tries = common[names.num_retries] + 1
  if total and each and each * tries > total then
    local fitting_ms = math.floor(90 * total / tries) * 10
    common = with(
      common,
      fitting_ms >= 3 * slowest_ms and { attempt = ("%gs"):format(fitting_ms / 1000) }
        or { total = ("%ds"):format(math.ceil(1.1 * each * tries)) }
    )
  end
  local list = {}
  for _, streak in ipairs({ shortest_streak(), 2 * shortest_streak() }) do
    for _, percent in ipairs(endpoints > 5 and { 34, 50 } or { 50 }) do
      local setting = with(common, { consecutive_5xx = streak, max_ejection_percent = percent })
      list[#list + 1] = setting
      if (today[names.enforcing_success_rate] or 0) > 0 then
        list[#list + 1] = with(setting, { enforcing_success_rate = 0 })
      end
    end
  end
  return list
end

---@return table[]
local function combinations()
  local list = { today }
  for name, values in pairs(vary) do
    local longer = {}
    for _, setting in ipairs(list) do
      for _, value in ipairs(values) do
        longer[#longer + 1] = with(setting, { [name] = value })
      end
    end
    list = longer
  end
  return list
end

-- The top level runs again for each trial, which needs no list of settings.
if not vary then
  return
end

local settings = next(vary) and combinations() or suggestions()
table.insert(settings, 1, today)

tune({ settings = settings, seeds = 5, minimize = { "false_opens_per_day", "failed_requests", "amplification" } })
