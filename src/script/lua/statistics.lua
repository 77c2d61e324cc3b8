-- What `dep:stats` returns.
local mistake = require("mistake")
local native = require("native")
local object = require("object")
local order = require("order")
local readings = require("readings")
local source = require("source")
local verdict = require("verdict")

local statistics = {}

---@class StatisticsData
---@field dependency DependencyData
---@field samples userdata
---@field figures table<string, any>
---@field stretch string The time that they cover, such as "so far".
---@field seen table<string, boolean> The names that the script has read.

local PERCENTILES = { p50 = 50, p90 = 90, p95 = 95, p99 = 99, p999 = 99.9, max = 100 }
local OUTCOMES = { "ok", "failed", "rejected", "fallback", "unfinished" }
local OF_FAILURES = { success_rate = true, error_rate = true, failed = true, errors = true }
local ERROR_KINDS = { "reset", "refused", "timeout", "dns", "tls", "truncated", "protocol" }

---@type table<string, {unit: Unit?, why_nil: string?, of_breaker: boolean?}>
local FIGURES = {
  success_rate = { unit = "share" },
  fallback_rate = { unit = "share" },
  error_rate = { unit = "share" },
  amplification = { unit = "ratio" },
  oldest_in_flight = { unit = "time", why_nil = "no request is in flight" },
  transitions = { of_breaker = true },
  opens = { of_breaker = true, unit = "count" },
  replicas_opened = { of_breaker = true, unit = "count" },
  open_time = { of_breaker = true, unit = "time" },
  time_to_open = {
    of_breaker = true,
    unit = "time",
    why_nil = "the breaker did not open in that time, or was open before",
  },
  time_to_first_open = { of_breaker = true, unit = "time", why_nil = "no closed breaker opened in that time" },
  time_to_close = { of_breaker = true, unit = "time", why_nil = "the breaker did not close in that time" },
}
local COUNTS = [[requests ok failed rejected fallbacks unfinished in_flight attempts retries timeouts retries_denied
  replayed injected forwarded duplicates resent real_errors lagged refreshes queued delivered undeliverable
  queue_depth bytes_in bytes_out connections_open]]
for name in COUNTS:gmatch("%S+") do
  FIGURES[name] = { unit = "count" }
end

---@param data StatisticsData
---@return string
local function no_samples(data)
  return ("there were no samples, since %s had no requests %s"):format(data.dependency.name, data.stretch)
end

---An open breaker makes any latency look good, which a script that reads the outcomes knows.
---@param data StatisticsData
---@param count integer
---@param percentile number
local function doubt_if_of_rejections(data, count, percentile)
  local rejected, seen, place = data.figures.rejected, data.seen, source.here()
  if rejected == 0 or rejected * 100 < count * percentile or seen.doubt or verdict.is_in_guard() then
    return
  end
  seen.doubt = true
  verdict.at_close(function()
    if not (seen.rejected or seen.ok or seen.success_rate or seen.error_rate) then
      local format = '%d of %d requests were rejected, so p%g is the time of a rejection; latency(%g, "ok") is not'
      verdict.warn_at(place, format, rejected, count, percentile, percentile)
    end
  end)
end

---@param data StatisticsData
---@param name string
---@param percentile number
---@param outcome? string
---@return number?
local function read_percentile(data, name, percentile, outcome)
  local count, value, unlagged, unhindered = native.percentile(data.samples, percentile, outcome)
  if count > 0 and percentile < 100 and count * (100 - percentile) <= 100 + 1e-6 then
    local needed = math.floor(100 / (100 - percentile) + 1e-6) + 1
    verdict.warn("%d samples are too few for p%g, which needs at least %d", count, percentile, needed)
  end
  if not outcome then
    doubt_if_of_rejections(data, count, percentile)
  end
  ---@type Reading
  local reading = {
    name = name,
    value = value,
    unit = "time",
    why_nil = outcome and ('there were no samples with the outcome "%s"'):format(outcome) or no_samples(data),
  }
  if unlagged and unhindered then
    readings.allow_for_lag(reading, math.max(value - unlagged, 0), math.max(value - unhindered, 0))
  end
  return readings.note(reading)
end

---@param data StatisticsData
---@return fun(percentile: number, outcome?: string): number?
local function latency_function(data)
  return native.framed(function(percentile, outcome)
    if type(percentile) ~= "number" or not (percentile >= 0 and percentile <= 100) then
      mistake.raise('latency takes a percentile from 0 to 100, after a dot: stats.latency(99, "ok")')
    elseif percentile > 0 and percentile < 1 then
      mistake.raise("latency takes a percentile, not a share; write %g, not %g", percentile * 100, percentile)
    elseif outcome ~= nil then
      mistake.need_one_of(outcome, OUTCOMES, "outcome")
    end
    return read_percentile(data, "latency", percentile, outcome)
  end)
end

---Lag can cause timeouts, and a breaker that they open turns away requests that met no lag.
---@param figures table<string, any>
---@return integer
local function count_touched_by_lag(figures)
  local may_have_opened = figures.lagged > 0 and figures.timeouts > 0 and figures.opens > 0
  return figures.lagged + (may_have_opened and figures.rejected + figures.fallbacks or 0)
end

---Each request that lag may have touched could move a count by one.
---@param data StatisticsData
---@param reading Reading
---@return any
local function note_with_margin(data, reading)
  local lagged, requests = count_touched_by_lag(data.figures), data.figures.requests
  if lagged > 0 and reading.value then
    local margin = reading.unit == "count" and lagged or lagged / math.max(requests, 1)
    reading.low, reading.high = math.max(reading.value - margin, 0), reading.value + margin
  end
  return readings.note(reading)
end

---Makes a class for a table of counts in which an absent entry reads 0.
---@param name string
---@param read_key fun(key: any): any
---@return fun(data: StatisticsData): table
local function counts_class(name, read_key)
  return object.define({
    name = name,
    read = function(data, key)
      local value = data.figures[name][tostring(read_key(key))] or 0
      return note_with_margin(data, { name = name, value = value, unit = "count" })
    end,
    plain = function(data)
      local counts = {}
      for key, count in pairs(data.figures[name]) do
        counts[read_key(key)] = count
      end
      return counts
    end,
  })
end

---@type table<string, fun(data: StatisticsData): any>
local PARTS = {
  latency = latency_function,
  statuses = counts_class("statuses", function(key)
    local status = math.tointeger(tonumber(key))
    if not status or status < 100 or status > 999 then
      mistake.raise("statuses are read one at a time, as in statuses[503]; %s is not one", key)
    end
    return status
  end),
  errors = counts_class("errors", function(key)
    mistake.need_one_of(key, ERROR_KINDS, "kind of error")
    return key
  end),
}

---@param dependency DependencyData
function statistics.warn_if_no_breaker(dependency)
  if not dependency.has_breaker then
    verdict.warn("%s has no breaker, so it is always closed", dependency.name)
  end
end

---@param data StatisticsData
---@param name string
---@return any
local function read(data, name)
  data.seen[name] = true
  local is_of_bytes = name == "bytes_in" or name == "bytes_out" or name == "connections_open"
  if is_of_bytes and data.dependency.scheme ~= "tcp" then
    mistake.raise("%s is counted only on tcp://, and %s is HTTP", name, data.dependency.name)
  elseif data.figures.requests == 0 and name ~= "requests" and name ~= "in_flight" and not is_of_bytes then
    verdict.warn("%s had no requests %s", data.dependency.name, data.stretch)
  end
  if name == "duplicates" and data.figures.forwarded > 1 and not native.has_forwarded_key(data.dependency.handle) then
    verdict.warn("duplicates counts repeated Idempotency-Keys, and no request to %s had one", data.dependency.name)
  end
  if OF_FAILURES[name] and native.misses_callers(data.dependency.handle) then
    local format = "%s leaves out the callers of %s that a connect, DNS or TLS fault stopped; judge those at the caller"
    verdict.warn(format, name, data.dependency.name)
    if verdict.is_in_guard() then
      verdict.withhold(source.here(), "abort_if was blind: " .. format:format(name, data.dependency.name))
    end
  end
  if PARTS[name] then
    return PARTS[name](data)
  elseif PERCENTILES[name] then
    return read_percentile(data, name, PERCENTILES[name])
  end
  local figure = FIGURES[name]
  ---@type Reading
  local reading = {
    name = name,
    value = data.figures[name],
    unit = figure.unit,
    why_nil = figure.why_nil or no_samples(data),
  }
  if figure.of_breaker then
    statistics.warn_if_no_breaker(data.dependency)
    reading.is_doubtful = data.figures.lagged > 0 and data.dependency.has_breaker
  elseif figure.unit ~= "time" then
    return note_with_margin(data, reading)
  end
  return readings.note(reading)
end

local members = {}
for _, group in ipairs({ FIGURES, PERCENTILES, PARTS }) do
  for name in order.pairs(group) do
    members[#members + 1] = name
  end
end

local new_statistics = object.define({
  name = "stats",
  members = members,
  read = read,
  plain = function(data)
    return data.figures
  end,
})

---@param dependency DependencyData
---@param samples userdata
---@param figures table<string, any>
---@param stretch string
---@return table
function statistics.new(dependency, samples, figures, stretch)
  return new_statistics({ dependency = dependency, samples = samples, figures = figures, stretch = stretch, seen = {} })
end

return statistics
