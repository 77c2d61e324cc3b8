-- The trials that `squall tune` puts a breaker of Spring or .NET through, and the settings that it
-- tries beside today's. It is an ordinary scenario file; the command gives it its params.
local is_dotnet = param("format", "spring") == "dotnet"
local resilience = param("resilience", {}) ---@type table
local today = param("today", {}) ---@type table<string, any>
local rate = param("rate", 50)
local other_rates = param("other_rates", {}) ---@type number[]
local replicas = param("replicas", 1)
local error_rate = param("error_rate", 0.01)
local latency = param("latency", { p50 = "20ms", p99 = "200ms" })
local slowest_ms = param("slowest_ms", 200) -- Of ordinary calls.
local timeout_ms = param("timeout_ms", 1000)
local vary = param("vary", nil) ---@type table<string, any[]> Given only when the settings are to be listed.

---The part and the key of `resilience` for each name that is not the breaker's.
---@type table<string, string[]>
local PLACES = {
  maxAttempts = { "retry", "maxAttempts" },
  waitDuration = { "retry", "waitDuration" },
  MaxRetryAttempts = { "retry", "MaxRetryAttempts" },
  Delay = { "retry", "Delay" },
  BackoffType = { "retry", "BackoffType" },
  UseJitter = { "retry", "UseJitter" },
  AttemptTimeout = { "timeout", "attempt" },
  TotalRequestTimeout = { "timeout", "total" },
}

local own = {} ---@type table<string, any>
for key, value in pairs(today) do
  local place = PLACES[key] or { "breaker", key }
  own[key] = param(key, value)
  resilience[place[1]][place[2]] = own[key]
end

---@param setting table
---@return integer
local function attempts_of(setting)
  return setting.maxAttempts or (setting.MaxRetryAttempts or 0) + 1
end

---@param text string Such as "0.5s".
---@return number
local function seconds_in(text)
  return assert(tonumber(text:sub(1, -2)))
end

local attempts = attempts_of(own)
local has_retry = is_dotnet or today.maxAttempts ~= nil

local SLOWDOWN_SECONDS = math.max(slowest_ms / 100, 2)

---@param base table
---@param changes table
---@return table
local function with(base, changes)
  local setting = {}
  for _, source in ipairs({ base, changes }) do
    for key, value in pairs(source) do
      setting[key] = value
    end
  end
  return setting
end

---@param name string
---@param count integer
---@param engine table
---@return squall.Dependency
local function new_service(name, count, engine)
  return dependency(
    name,
    { mock = { latency = latency, error_rate = error_rate }, replicas = count, resilience = engine }
  )
end

---A service under some rate of requests.
---@class BreakerRun
---@field service squall.Dependency
---@field rate number Over its replicas.
---@field replicas integer
---@field is_main boolean It is at the rate that the figures are for.
---@field prefix? string Of its scenarios' names and its records, to tell the command its rate. With none, it records nothing.

---@type BreakerRun
local main = {
  service = new_service("service", replicas, resilience),
  rate = rate,
  replicas = replicas,
  is_main = true,
  prefix = "",
}

---@param run BreakerRun
---@param name string
---@param value? number
local function figure(run, name, value)
  if run.is_main and run.prefix then
    record(name, value)
  end
end

---Records the calls that the breaker decided wrongly. The command adds them up over a seed's trials.
---@param run BreakerRun
---@param refused number Good calls, while most calls were good.
---@param admitted number Failing or slow calls, while most calls were such.
local function misjudged(run, refused, admitted)
  figure(run, "good_calls_refused", refused)
  figure(run, "bad_calls_admitted", admitted)
  figure(run, "misjudged_calls", refused + admitted)
end

---The failing or slow calls that it let through. A retry that is wasted costs far less than a request
---that fails for want of one, so it counts as a tenth.
---@param stats squall.Stats
---@return number
local function bad_admitted(stats)
  return stats.requests > 0 and stats.injected * (1 - 0.9 * stats.retries / math.max(stats.attempts, 1)) or 0
end

---Fewer retries always misjudge fewer calls, so settings whose retries differ are ranked by this sum.
---@param run BreakerRun
---@param failed number Requests that failed or were refused, while most calls were good.
---@param admitted number
local function harmed(run, failed, admitted)
  if has_retry then
    figure(run, "failed_requests", failed)
    figure(run, "total_harm", failed + admitted)
  end
end

---@param stats squall.Stats
---@return number
local function failed_in(stats)
  return stats.requests > 0 and stats.requests - stats.ok or 0
end

---@param run BreakerRun
---@param least number Seconds.
---@param calls number That one replica must see, since each has a breaker of its own.
---@return number seconds
local function long_enough(run, least, calls)
  return math.min(math.max(least, calls * run.replicas / run.rate), 6 * 3600)
end

---@param run BreakerRun
---@return number
local function outage_seconds(run)
  return long_enough(run, 60, 200)
end

---@param seconds number
---@return string
local function duration(seconds)
  return ("%.3fs"):format(seconds)
end

---@param run BreakerRun
---@param name string
---@param seconds number
---@return squall.Stats
local function watch(run, name, seconds)
  return run.service:stats(phase(name, duration(seconds)))
end

---@param run BreakerRun
---@param limit number Seconds.
---@param is_done fun(): boolean
local function await(run, limit, is_done)
  local give_up = now() + 1000 * limit
  while not is_done() and now() < give_up do
    sleep(duration(outage_seconds(run) / 60))
  end
end

---@param run BreakerRun
---@param outages number How long to wait, in lengths of an outage.
local function await_closed(run, outages)
  await(run, outages * outage_seconds(run), function()
    return run.service:state() == "closed"
  end)
end

---@param run BreakerRun
---@param outages number How long it had to close, in lengths of an outage.
---@return string, string, string
local function state_after(run, outages)
  return ("its state %.0fs later"):format(outages * outage_seconds(run)), run.service:state(), "closed"
end

---@param run BreakerRun
---@param stats squall.Stats
---@param seconds number That they had.
---@return string, integer, integer
local function breakers_opened(run, stats, seconds)
  return ("breakers that opened within %.0fs"):format(seconds), stats.replicas_opened, run.replicas
end

---The refused requests that would have succeeded. In thin traffic a phase may have none at all.
---@param stats squall.Stats
---@param injected number The share of calls that a fault fails.
---@return number
local function good_refused(stats, injected)
  local failing = 1 - (1 - injected) * (1 - error_rate)
  return stats.requests > 0 and stats.rejected * (1 - failing ^ attempts) or 0
end

---A window that is not yet full would open sooner than it does in production.
---@param run BreakerRun
---@return number seconds At the main rate it is the same for most windows, so that they meet the same calls.
local function time_to_fill_window(run)
  local size, least = resilience.breaker.slidingWindowSize, run.is_main and 30 or 5
  if is_dotnet then
    return math.max(long_enough(run, least, 50), seconds_in(own.SamplingDuration))
  elseif resilience.breaker.slidingWindowType == "TIME_BASED" then
    return math.max(long_enough(run, least, 50), size)
  end
  return long_enough(run, least, math.max(50, size))
end

---@param run BreakerRun
---@return squall.Load
local function start_load(run)
  return run.service:load({ rate = run.rate, arrivals = "poisson" })
end

---It ends anywhere in a second, since a window of time moves in whole seconds.
---@param run BreakerRun
---@return squall.Load
local function warm_up(run)
  local load = start_load(run)
  sleep(duration(time_to_fill_window(run) + math.random()))
  return load
end

---A setting that opens on ordinary errors is timed from a moment when it is closed.
---@param run BreakerRun
local function warm_up_until_closed(run)
  warm_up(run)
  await_closed(run, 5)
end

---@param run BreakerRun
---@return number seconds
local function ordinary_seconds(run)
  return math.min(math.max((run.is_main and 50000 or 6000) / run.rate, run.is_main and 60 or 10), 20 * 3600)
end

---A trial returns what it measured, in words, then the value that it got and the one that it needs.
---@alias BreakerTrial fun(run: BreakerRun): string, any, any

---@type BreakerTrial
local function ordinary_day(run)
  local load, seconds = start_load(run), ordinary_seconds(run)
  local ordinary = watch(run, "ordinary", seconds)
  load:stop()
  figure(run, "ordinary_timeouts", ordinary.timeouts / math.max(ordinary.attempts, 1))
  figure(run, "ordinary_hours", seconds / 3600)
  figure(run, "false_opens_per_day", ordinary.opens * 24 * 3600 / seconds)
  harmed(run, failed_in(ordinary), 0)
  return "times it opened", ordinary.opens, 0
end

---A short sample can miss rare openings, so there must be room to spare.
---@type BreakerTrial
local function twice_the_errors(run)
  run.service:inject(fault.status(503), { chance = error_rate, optional = true })
  local load = start_load(run)
  local opens = watch(run, "twice the errors", ordinary_seconds(run) / 4).opens
  load:stop()
  figure(run, "opens_at_twice_the_errors", opens)
  return "times it opened", opens, 0
end

---In thin traffic, chance decides how many calls a blip meets, so one blip shows little.
---@type BreakerTrial
local function blips(run)
  local load, gap = warm_up(run), time_to_fill_window(run)
  local stats = run.service:stats(phase("blips", function()
    for i = 1, math.max(math.min(20, 5000 // (run.rate * gap), 6 * 3600 // gap), 1) do
      if i > 1 then
        sleep(duration(gap))
      end
      run.service:inject(fault.status(503), { optional = true })
      sleep("1s")
      run.service:heal()
      sleep("1s")
      if run.service:state() ~= "closed" then
        break
      end
    end
    await_closed(run, 1)
  end))
  load:stop()
  local opens, refused = stats.requests > 0 and stats.opens or 0, good_refused(stats, 0)
  misjudged(run, refused, 0)
  harmed(run, failed_in(stats), 0)
  if opens > 0 and run.prefix then
    record(run.prefix .. "good_calls_refused_by_a_blip", refused * replicas / run.replicas)
  end
  return "times it opened", opens, 0
end

---While most calls succeed, an open breaker does more harm than good; while most fail, a closed one does.
---@type BreakerTrial
local function partial_failure(run)
  warm_up(run)
  local phases, steps = {}, {}
  for percent = 30, 70, 10 do
    run.service:inject(fault.status(503), { chance = percent / 100, optional = true })
    local seconds = outage_seconds(run) * ((percent == 30 or percent == 50) and 1 or 0.5)
    phases[percent] = phase(("%d%% errors"):format(percent), duration(seconds))
    run.service:heal()
  end
  for percent, step in pairs(phases) do
    steps[percent] = run.service:stats(step)
  end
  misjudged(run, good_refused(steps[30], 0.3) + good_refused(steps[40], 0.4), steps[60].injected + steps[70].injected)
  harmed(run, failed_in(steps[30]) + failed_in(steps[40]), bad_admitted(steps[60]) + bad_admitted(steps[70]))
  if has_retry then
    local most = 0
    for _, step in pairs(steps) do
      most = math.max(most, step.requests > 0 and step.amplification or 0)
    end
    figure(run, "partial_amplification", most)
  end
  figure(run, "success_at_30_percent_errors", steps[30].success_rate)
  figure(run, "partial_length", 1000 * outage_seconds(run))
  figure(run, "flaps", steps[50].opens / run.replicas)
  await_closed(run, 3)
  return state_after(run, 3)
end

---@type BreakerTrial
local function outage(run)
  warm_up_until_closed(run)
  run.service:inject(fault.status(503), { optional = true })
  local stats = watch(run, "outage", outage_seconds(run))
  figure(run, "outage_length", 1000 * outage_seconds(run))
  figure(run, "time_to_open", stats.time_to_open)
  figure(run, "calls_wasted", stats.injected)
  misjudged(run, 0, stats.injected)
  harmed(run, 0, bad_admitted(stats))
  if has_retry then
    figure(run, "amplification", stats.amplification)
  end
  return breakers_opened(run, stats, outage_seconds(run))
end

---@type BreakerTrial
local function slowdown(run)
  warm_up_until_closed(run)
  run.service:inject(fault.latency(duration(SLOWDOWN_SECONDS)), { optional = true })
  local seconds, start = outage_seconds(run) + SLOWDOWN_SECONDS, now()
  local stats = run.service:stats(phase("slowdown", function()
    sleep("1s")
    await(run, seconds - 1, function()
      local so_far = run.service:state() ~= "closed" and run.service:stats({ last = duration((now() - start) / 1000) })
      return so_far and so_far.requests > 0 and so_far.replicas_opened == run.replicas
    end)
  end))
  figure(run, "slowdown_length", 1000 * seconds)
  figure(run, "time_to_open_when_slow", stats.time_to_open)
  misjudged(run, 0, stats.injected)
  harmed(run, 0, bad_admitted(stats))
  return breakers_opened(run, stats, seconds)
end

---@type BreakerTrial
local function recovery(run)
  warm_up(run)
  run.service:inject(fault.status(503), { optional = true })
  -- At a random moment, so that no wait is flattered by ending just then.
  sleep(duration(outage_seconds(run) * (0.5 + math.random())))
  run.service:heal()
  local was_open = run.service:state() ~= "closed"
  local stats = run.service:stats(phase("recovery", function()
    await_closed(run, 2)
  end))
  figure(run, "recovery_limit", was_open and 2000 * outage_seconds(run) or nil)
  figure(run, "time_to_close", was_open and stats.requests > 0 and stats.time_to_close or nil)
  misjudged(run, good_refused(stats, 0), 0)
  harmed(run, failed_in(stats), 0)
  return state_after(run, 2)
end

---The breaker counts the bulkhead's refusals as failures. The bulkhead is to blame for an opening if it
---refuses ordinary calls, and the same trial passes without it.
---@param run BreakerRun
---@param trial BreakerTrial
---@param has_held boolean
local function examine_bulkhead(run, trial, has_held)
  local twin = { rate = run.rate, replicas = run.replicas, is_main = run.is_main }
  twin.service = new_service("no breaker", run.replicas, with(resilience, { breaker = false, retry = false }))
  local load = start_load(twin)
  local stats = watch(twin, "no breaker", math.min(math.max(6000 / run.rate, 10), 3600))
  load:stop()
  local refusals = stats.requests > 0 and stats.rejected / stats.requests or 0
  record(run.prefix .. "bulkhead_refusals", refusals)
  if refusals > 0 and not has_held then
    twin.service = new_service("no bulkhead", run.replicas, with(resilience, { bulkhead = false }))
    local _, got, needed = trial(twin)
    if got == needed then
      record(run.prefix .. "opened_by_bulkhead", true)
    end
  end
end

---The command puts off those with "ordinary" in their names, which are long, until a setting could be the best.
---More traffic can make a breaker open by mistake, and less can keep it from opening or closing.
---@type {name: string, run: BreakerTrial, less: boolean?, more: boolean?}[]
local TRIALS = {
  { name = "an ordinary day opens nothing", run = ordinary_day, less = true, more = true },
  { name = "twice the ordinary errors open nothing", run = twice_the_errors, less = true },
  { name = "a blip of one second opens nothing", run = blips, less = true, more = true },
  { name = "a partial failure leaves it closed once it is over", run = partial_failure },
  { name = "an outage opens it", run = outage, less = true },
  { name = "a slowdown opens it", run = slowdown, less = true },
  { name = "it closes after recovery", run = recovery, less = true },
}

---@param run BreakerRun
---@param trial BreakerTrial
local function judge(run, trial)
  local measure, got, needed = trial(run)
  local has_held = got == needed
  local may_be_bulkhead = trial == ordinary_day or (not has_held and (trial == twice_the_errors or trial == blips))
  if resilience.bulkhead and may_be_bulkhead then
    examine_bulkhead(run, trial, has_held)
  end
  expect(got, measure):equals(needed)
end

-- It comes first, since a setting that the handler refuses needs no trial.
if is_dotnet then
  scenario("the handler's validation accepts its timeouts", function()
    local each, total = seconds_in(own.AttemptTimeout), seconds_in(own.TotalRequestTimeout)
    local window = seconds_in(own.SamplingDuration)
    expect(each, "AttemptTimeout in seconds"):at_least(0.01)
    expect(total, "TotalRequestTimeout in seconds"):at_least(each)
    expect(total, "TotalRequestTimeout in seconds"):at_most(24 * 3600)
    expect(window, "SamplingDuration in seconds"):at_least(2 * each)
  end)
end

for _, trial in ipairs(TRIALS) do
  scenario(trial.name, function()
    judge(main, trial.run)
  end)
end

-- Replicas are alike, so at the other rates one stands for all.
for _, other in ipairs(other_rates) do
  local prefix = ("at %g a second, "):format(other)
  for _, trial in ipairs(TRIALS) do
    if trial[other < rate and "less" or "more"] then
      scenario(prefix .. trial.name, function()
        local service = new_service("one replica", 1, resilience)
        judge({ service = service, rate = other / replicas, replicas = 1, is_main = false, prefix = prefix }, trial.run)
      end)
    end
  end
end

local least_each = math.min(rate, table.unpack(other_rates)) / replicas
local most_each = math.max(rate, table.unpack(other_rates)) / replicas

---@param seconds number Of a window.
---@return integer
local function minimum_calls(seconds)
  return math.floor(math.min(rate / replicas * seconds / 2, least_each * seconds * 0.8, 100) / 5) * 5
end

---Windows of time follow a changing rate, but must hold enough calls at the lowest. Windows of calls
---suit thin traffic, as long as a blip at the highest rate cannot fill them.
---@return table[]
local function windows()
  local list = {}
  for _, seconds in ipairs({ 10, 20, 30, 60, 120, 300 }) do
    if #list < 3 and least_each * seconds >= 20 then
      local calls = minimum_calls(seconds)
      list[#list + 1] = { slidingWindowType = "TIME_BASED", slidingWindowSize = seconds, minimumNumberOfCalls = calls }
    end
  end
  for _, calls in ipairs({ 50, 20, 100, 10 }) do
    if #list == 0 or (#list < 4 and calls > 4 * most_each) then
      list[#list + 1] = { slidingWindowType = "COUNT_BASED", slidingWindowSize = calls, minimumNumberOfCalls = calls }
    end
  end
  return list
end

-- Under 50%, an open breaker would refuse more good calls than bad ones.
local PERCENTS = error_rate < 0.15 and { 50, 65 } or { 65, 80 }

---@return table[]
local function spring_suggestions()
  -- Below the timeout, so that it has an effect; but never so low that ordinary calls are slow.
  local slow_ms = math.min(math.ceil(slowest_ms * 3 / 100) * 100, math.floor(timeout_ms * 0.8))
  local probes = rate / replicas < 2 and 5 or 10
  -- With today's other keys, since a block that sets its wait inherits no backoff for it.
  local common = with(today, {
    permittedNumberOfCallsInHalfOpenState = probes,
    slowCallRateThreshold = 50,
    slowCallDurationThreshold = ("%dms"):format(math.max(slow_ms, math.ceil(slowest_ms), 1)),
  })
  -- The command gives this key only if calls have no timeout, when probes that hang would block every call.
  if today.maxWaitDurationInHalfOpenState == "0s" then
    local seconds = 3 * probes / least_each + SLOWDOWN_SECONDS
    common.maxWaitDurationInHalfOpenState = ("%ds"):format(math.ceil(seconds / 30) * 30)
  end
  local list = {}
  for _, window in ipairs(windows()) do
    for _, percent in ipairs(PERCENTS) do
      for _, wait in ipairs({ "10s", "30s" }) do
        list[#list + 1] = with(with(common, window), { failureRateThreshold = percent, waitDurationInOpenState = wait })
      end
    end
  end
  return list
end

---Polly counts no slow calls, so only the attempt timeout lets it see a slowdown.
---@return table[]
local function dotnet_suggestions()
  local each = math.min(seconds_in(today.AttemptTimeout), math.max(math.ceil(slowest_ms / 20) / 10, 1))
  local list, count = {}, 0
  for _, seconds in ipairs({ 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600 }) do
    if count < 3 and seconds >= 2 * each and least_each * seconds >= 20 then
      count = count + 1
      for _, percent in ipairs(PERCENTS) do
        for _, wait in ipairs({ "5s", "15s" }) do
          list[#list + 1] = with(today, {
            AttemptTimeout = ("%gs"):format(each),
            SamplingDuration = ("%ds"):format(seconds),
            MinimumThroughput = minimum_calls(seconds),
            FailureRatio = percent / 100,
            BreakDuration = wait,
          })
        end
      end
    end
  end
  return list
end

---Each breaker with two attempts and with three. A file that turns its retries off keeps them off.
---@return table[]
local function suggestions()
  local list = {}
  for _, setting in ipairs(is_dotnet and dotnet_suggestions() or spring_suggestions()) do
    for _, count in ipairs(attempts_of(today) > 1 and { 3, 2 } or { 1 }) do
      list[#list + 1] =
        with(setting, is_dotnet and { MaxRetryAttempts = count - 1 } or { maxAttempts = has_retry and count or nil })
    end
  end
  return list
end

---@return table[]
local function combinations()
  local list = { today }
  for key, values in pairs(vary) do
    local longer = {}
    for _, setting in ipairs(list) do
      for _, value in ipairs(values) do
        longer[#longer + 1] = with(setting, { [key] = value })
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

local harm = "misjudged_calls"
for _, setting in ipairs(settings) do
  for key in pairs(PLACES) do
    harm = setting[key] ~= today[key] and "total_harm" or harm
  end
end

tune({
  settings = settings,
  seeds = 5,
  minimize = { "false_opens_per_day", harm, "time_to_open", "flaps", "time_to_close" },
})
