-- What `dep:stats` returns.
local lag = require("lag")
local mistake = require("mistake")
local native = require("native")
local object = require("object")
local order = require("order")
local readings = require("readings")
local source = require("source")
local support = require("support")

local statistics = {}

---@class StatisticsData
---@field dependency DependencyData
---@field samples userdata
---@field figures table<string, any>
---@field stretch string The time that they cover, such as "so far".
---@field scope Scope
---@field route? Route They are of these requests alone.
---@field endpoint? integer They are of the attempts at this one alone.
---@field has_read_outcomes? boolean The script knows how many requests were rejected.
---@field is_meant_to_be_empty? boolean The script has asserted that no request came.
---@field has_rejected_percentile? boolean

local PERCENTILES = { p50 = 50, p90 = 90, p95 = 95, p99 = 99, p999 = 99.9, max = 100 }
local OF_BYTES = { bytes_in = true, bytes_out = true, connections_open = true }
local OF_OUTCOMES = { ok = true, rejected = true, success_rate = true, error_rate = true }
local OUTCOMES = { "ok", "failed", "rejected", "fallback", "unfinished" }
local ERROR_KINDS = { "reset", "refused", "timeout", "dns", "tls", "truncated", "protocol" }

---Each with whether it says that the request itself is wrong.
local GRPC_CODES = native.grpc_codes()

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

---These befall a request before it has an endpoint, or after.
local OF_WHOLE = {}
for name in
  ([[rejected fallbacks fallback_rate amplification retries_denied replayed refreshes queued delivered
  undeliverable queue_depth]]):gmatch("%S+")
do
  OF_WHOLE[name] = true
end

---@param data StatisticsData
---@return string
local function no_samples(data)
  return ("there were no samples, since %s had no requests %s"):format(data.dependency.name, data.stretch)
end

---@param data StatisticsData
---@param name string
---@param percentile number
---@param outcome? string
---@return number?
local function read_percentile(data, name, percentile, outcome)
  local count, value, unlagged, unhindered = native.percentile(data.samples, percentile, outcome)
  if not outcome then
    support.check_rejections(data, name, count, percentile)
  end
  ---@type Reading
  local reading = {
    name = name,
    value = value,
    unit = "time",
    why_nil = outcome and ('there were no samples with the outcome "%s"'):format(outcome) or no_samples(data),
    doubt = support.percentile_doubt(count, percentile),
  }
  if unlagged and unhindered then
    readings.allow_for_lag(reading, math.max(value - unlagged, 0), math.max(value - unhindered, 0))
  end
  return readings.note(reading, data.scope)
end

---@param name string
---@param percentile any
local function need_percentile(name, percentile)
  if type(percentile) ~= "number" or not (percentile >= 0 and percentile <= 100) then
    mistake.raise("%s takes a percentile from 0 to 100, after a dot: stats.%s(99)", name, name)
  elseif percentile > 0 and percentile < 1 then
    mistake.raise("%s takes a percentile, not a share; write %g, not %g", name, percentile * 100, percentile)
  end
end

---@param data StatisticsData
---@return fun(percentile: number, outcome?: string): number?
local function latency_function(data)
  return native.framed(function(percentile, outcome)
    need_percentile("latency", percentile)
    if outcome ~= nil then
      mistake.need_one_of(outcome, OUTCOMES, "outcome")
    end
    return read_percentile(data, "latency", percentile, outcome)
  end)
end

---@param data StatisticsData
---@return fun(percentile: number): number?
local function lifetime_function(data)
  return native.framed(function(percentile)
    need_percentile("lifetime", percentile)
    return readings.note({
      name = "lifetime",
      value = native.lifetime(data.samples, percentile),
      unit = "time",
      why_nil = no_samples(data),
      doubt = support.percentile_doubt(data.figures.requests, percentile),
    }, data.scope)
  end)
end

---Makes a class for a table of counts in which an absent entry reads 0.
---@param name string
---@param read_key fun(key: any): any
---@return fun(data: StatisticsData): table
local function counts_class(name, read_key)
  local new = object.define({
    name = name,
    read = function(data, key)
      key = read_key(key)
      if
        name == "statuses" and (key // 100 == 4 or key == 501 and data.figures.grpc)
        or name == "grpc" and GRPC_CODES[key]
      then
        data.dependency.expects_4xx = true
      end
      ---@type Reading
      local reading = { name = name, value = (data.figures[name] or {})[tostring(key)] or 0, unit = "count" }
      reading.doubt = support.doubt(data, name, reading.value)
      lag.allow_for(reading, data, key == "timeout" or key == 504 or key == "DEADLINE_EXCEEDED")
      return readings.note(reading, data.scope)
    end,
    plain = function(data)
      local counts = {}
      for key, count in pairs(data.figures[name] or {}) do
        counts[read_key(key)] = count
      end
      return counts
    end,
  })
  return function(data)
    -- The script may compare it whole, and so read no entry.
    return readings.note({ name = name, value = new(data), doubt = support.doubt(data, name, 0) }, data.scope)
  end
end

---@type table<string, fun(data: StatisticsData): any>
local PARTS = {
  latency = latency_function,
  lifetime = lifetime_function,
  statuses = counts_class("statuses", function(key)
    local status = math.tointeger(tonumber(key))
    if not status or status < 100 or status > 999 then
      mistake.raise("statuses are read one at a time, as in statuses[503]; %s is not one", key)
    end
    return status
  end),
  grpc = counts_class("grpc", function(key)
    mistake.need_one_of(key, order.keys(GRPC_CODES), "gRPC status")
    return key
  end),
  errors = counts_class("errors", function(key)
    mistake.need_one_of(key, ERROR_KINDS, "kind of error")
    return key
  end),
}

---@param dependency DependencyData
---@param name string
local function need_protocol(dependency, name)
  if dependency.scheme ~= "tcp" and (OF_BYTES[name] or name == "lifetime") then
    local what = dependency.scheme:find("^http") and "HTTP" or dependency.scheme .. "://"
    mistake.raise("%s is measured only on tcp://, and %s is %s", name, dependency.name, what)
  elseif dependency.scheme == "tcp" and (PERCENTILES[name] or name == "latency") then
    local format = "%s is a tcp:// dependency, whose bytes show no latency; time its client as a job, "
      .. "or read how long connections lasted with stats.lifetime(99)"
    mistake.raise(format, dependency.name)
  end
end

---@param data StatisticsData
---@param name string
---@return any
local function read(data, name)
  need_protocol(data.dependency, name)
  if OF_OUTCOMES[name] and data.figures.rejected > 0 and not source.only_shows(source.here(), name) then
    data.has_read_outcomes = true
  end
  if PARTS[name] then
    return PARTS[name](data)
  elseif PERCENTILES[name] then
    return read_percentile(data, name, PERCENTILES[name])
  end
  local figure, value = FIGURES[name], data.figures[name]
  if data.route and (figure.of_breaker or name == "queue_depth") then
    mistake.raise("%s is of the whole dependency; read it from stats with no route", name)
  elseif data.endpoint and OF_WHOLE[name] then
    mistake.raise("%s is of the whole dependency; read it from stats with no endpoint", name)
  end
  ---@type Reading
  local reading = {
    name = name,
    value = value,
    unit = figure.unit,
    why_nil = (data.figures.unknown or {})[name] or figure.why_nil or no_samples(data),
  }
  if not (figure.of_breaker and data.dependency.has_signal) then
    reading.doubt = figure.of_breaker and support.breaker_doubt(data.dependency)
      or support.doubt(data, name, name == "transitions" and #value or value)
  end
  if figure.of_breaker then
    reading.is_doubtful = data.figures.lagged > 0 and data.dependency.has_breaker
    reading.is_likely_lag = lag.may_have_opened(data.samples, data.figures)
  elseif figure.unit ~= "time" then
    lag.allow_for(reading, data)
  end
  return readings.note(reading, data.scope)
end

local members = {}
for _, group in ipairs({ FIGURES, PERCENTILES, PARTS }) do
  for name in order.pairs(group) do
    members[#members + 1] = name
  end
end

---@type fun(data: StatisticsData): table
statistics.new = object.define({
  name = "stats",
  members = members,
  read = read,
  plain = function(data)
    return data.figures
  end,
})

return statistics
