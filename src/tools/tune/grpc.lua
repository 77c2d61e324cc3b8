-- The trials that `squall tune` puts a gRPC service config through, and the settings that it tries
-- beside today's. It is an ordinary scenario file; the command gives it its params.
local resilience = param("resilience", {}) ---@type table
local today = param("today", {}) ---@type table<string, any>
local vary = param("vary", nil) ---@type table<string, any[]> Given only when the settings are to be listed.
local rate = param("rate", 50)
local other_rates = param("other_rates", {}) ---@type number[]
local replicas = param("replicas", 1)
local error_rate = param("error_rate", 0.01)
local latency = param("latency", { p50 = "20ms", p99 = "200ms" })
param("format", "grpc")
param("slowest_ms", 200)

local AMPLIFICATION_LIMIT = 3
local DEADLINE_SHARE_LIMIT = 0.005

local own = {} ---@type table<string, any>
for name, value in pairs(today) do
  own[name] = param(name, value)
end
local codes = {}
for code in own.retryableStatusCodes:gmatch("%S+") do
  codes[#codes + 1] = code
end
resilience.timeout.total = own.timeout == "none" and "365d" or own.timeout
resilience.retry = {
  like = "grpc",
  maxAttempts = own.maxAttempts,
  initialBackoff = own.initialBackoff,
  maxBackoff = own.maxBackoff,
  backoffMultiplier = own.backoffMultiplier,
  retryableStatusCodes = codes,
  retryThrottling = own.maxTokens > 0 and { maxTokens = own.maxTokens, tokenRatio = own.tokenRatio },
}

---A service under some rate of calls.
---@class GrpcRun
---@field service squall.Dependency
---@field rate number Over its replicas.
---@field replicas integer
---@field is_main boolean It is at the rate that the figures are for.

---@param run GrpcRun
---@param name string
---@param value? number
local function figure(run, name, value)
  if run.is_main then
    record(name, value)
  end
end

---Each replica has a throttle of its own.
---@param run GrpcRun
---@return number
local function outage_seconds(run)
  return math.min(math.max(60, 200 * run.replicas / run.rate), 6 * 3600)
end

---Runs a load whose calls fail with that chance for some seconds, on top of the ordinary errors.
---@param run GrpcRun
---@param chance number
---@param seconds number
---@param rest? number Seconds for which it goes on once they are over.
---@return squall.Stats
local function suffer(run, chance, seconds, rest)
  local load = run.service:load({ rate = run.rate, arrivals = "poisson", grpc = "trial.Service/Call" })
  local trial = phase("trial", function()
    if chance > 0 then
      run.service:inject(fault.grpc("UNAVAILABLE"), { chance = chance, optional = true })
    end
    sleep(("%.3fs"):format(seconds))
    if rest then
      run.service:heal()
      sleep(("%.3fs"):format(rest))
    end
  end)
  load:stop()
  return run.service:stats(trial)
end

---The command adds these up over a seed's trials.
---@param run GrpcRun
---@param failed number Calls that retries might have saved.
---@param wasted number Retries that nothing could have saved.
local function harm(run, failed, wasted)
  figure(run, "failed_requests", failed)
  figure(run, "total_harm", failed + wasted)
end

---@alias GrpcTrial fun(run: GrpcRun)

---@type GrpcTrial
local function ordinary_day(run)
  local stats = suffer(run, 0, math.min(math.max(5000 / run.rate, 10), 20 * 3600))
  local failed, expected = stats.requests - stats.ok, stats.requests * error_rate
  harm(run, failed, 0)
  figure(run, "ordinary_success", stats.success_rate)
  -- With hardly any errors, one late call must not decide it.
  expect(failed, "calls that failed"):at_most(math.floor(math.max(expected / 2, DEADLINE_SHARE_LIMIT * stats.requests)))
end

---@param run GrpcRun
local function measure_blip(run)
  local stats = suffer(run, 1, 1, outage_seconds(run) / 3)
  harm(run, stats.requests - stats.ok, 0)
  figure(run, "failed_in_a_blip", stats.requests - stats.ok)
end

---@type GrpcTrial
local function partial_failure(run)
  local stats = suffer(run, 0.3, outage_seconds(run))
  harm(run, stats.requests - stats.ok, 0)
  figure(run, "success_at_30_percent_errors", stats.success_rate)
  expect(stats.amplification, "attempts for each call"):at_most(2)
end

---@type GrpcTrial
local function outage(run)
  measure_blip(run)
  local stats = suffer(run, 1, outage_seconds(run))
  harm(run, 0, stats.retries)
  figure(run, "outage_length", 1000 * outage_seconds(run))
  figure(run, "amplification", stats.amplification)
  figure(run, "retries_wasted", stats.retries)
  expect(stats.amplification, "attempts for each call"):at_most(AMPLIFICATION_LIMIT)
end

---@type {name: string, run: GrpcTrial, everywhere: boolean?}[]
local TRIALS = {
  { name = "retries hide half of an ordinary day's errors", run = ordinary_day, everywhere = true },
  { name = "30% errors at most double the load", run = partial_failure },
  { name = "an outage at most triples the load", run = outage },
}

-- Replicas are alike, so at the other rates one stands for all.
for index, each in ipairs({ rate, table.unpack(other_rates) }) do
  local is_main = index == 1
  for _, trial in ipairs(TRIALS) do
    if is_main or trial.everywhere then
      scenario((is_main and "" or ("at %g a second, "):format(each)) .. trial.name, function()
        local count = is_main and replicas or 1
        local service = dependency(
          "service",
          { mock = { latency = latency, error_rate = error_rate }, replicas = count, resilience = resilience }
        )
        local run = { service = service, rate = each * count / replicas, replicas = count, is_main = is_main }
        trial.run(run)
      end)
    end
  end
end

---@param axes table<string, any[]>
---@return table[] settings Today's, with every combination of those values.
local function combinations(axes)
  local list = { today }
  for name, values in pairs(axes) do
    local longer = {}
    for _, setting in ipairs(list) do
      for _, value in ipairs(values) do
        local changed = { [name] = value }
        for key, old in pairs(setting) do
          changed[key] = changed[key] or old
        end
        longer[#longer + 1] = changed
      end
    end
    list = longer
  end
  return list
end

---A throttle stays open while each failure is paid for by the successes around it.
---@return table<string, any[]>
local function suggestions()
  local statuses = today.retryableStatusCodes
  local ratio = math.min(math.max(0.1, math.ceil(40 * error_rate / (1 - math.min(error_rate, 0.9))) / 10), 1)
  return {
    maxAttempts = { 2, 3, 4 },
    initialBackoff = { "0.1s" },
    maxBackoff = { "1s" },
    backoffMultiplier = { 2 },
    retryableStatusCodes = { statuses:find("UNAVAILABLE") and statuses or statuses .. " UNAVAILABLE" },
    maxTokens = { 10, 100 },
    tokenRatio = { ratio, math.max(2 * ratio, 0.5) },
  }
end

-- The top level runs again for each trial, which needs no list of settings.
if not vary then
  return
end

local settings = combinations(next(vary) and vary or suggestions())
table.insert(settings, 1, today)

tune({ settings = settings, seeds = 5, minimize = { "total_harm", "amplification" } })
