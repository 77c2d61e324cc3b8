-- `observe`, and what it returns.
local evidence = require("evidence")
local mistake = require("mistake")
local native = require("native")
local object = require("object")
local order = require("order")
local plain = require("plain")
local readings = require("readings")
local route = require("route")
local support = require("support")
local verdict = require("verdict")

---@class ObservationData
---@field dependencies DependencyData[]
---@field figures table<string, any>
---@field scope Scope
---@field route? Route
---@field phase? lightuserdata
---@field breaker? table<string, Inferred> Worked out when it is first read, from the traffic until `until_ns`.
---@field until_ns integer
---@field stall number The longest that Squall may have stood still in that time, in milliseconds.

---@class Inferred
---@field value any
---@field earliest? number The range of a time that the traffic allows.
---@field latest? number
---@field doubt? string Why it has no value.

---@type table<string, {unit: Unit?, why_nil: string?, of_wire: boolean?, of_breaker: boolean?}>
local FIELDS = {
  attempts = { unit = "count", of_wire = true },
  calls = { unit = "count" },
  max_attempts = { unit = "count" },
  waits = {},
  backoff = {
    why_nil = "too few calls were retried twice, without Retry-After, to show how their waits change on this machine",
  },
  jitter = {
    why_nil = "it takes two calls that are retried without Retry-After, and more if a busy machine blurs their waits",
  },
  early_retries = { unit = "count", why_nil = "no failed answer had a Retry-After" },
  needless_retries = { unit = "count", why_nil = "no answer was 400, 401, 403, 404 or 422" },
  unsafe_retries = { unit = "count", why_nil = "no POST or PATCH failed, nor a gRPC call that is known to write" },
  timeout = { unit = "time", of_wire = true, why_nil = "the caller never gave up waiting for an answer" },
  quiet_for = { unit = "time", of_wire = true },
  log = { of_wire = true, why_nil = "only the latest 10,000 attempts are kept" },
  transitions = { of_breaker = true },
  time_to_open = { of_breaker = true, unit = "time", why_nil = "the program's breaker did not open in that time" },
  time_to_close = { of_breaker = true, unit = "time", why_nil = "the program's breaker did not close in that time" },
}

local USAGE = 'observe takes what phase(...) returned, or nothing; for one route, add { route = "GET /items/*" }'
local BARRED = "a connect, DNS or TLS fault was on, and the attempts that it stops are not seen"

---These count what the wire showed, so attempts that a fault kept from it make them too low.
local OF_ALL_ATTEMPTS = { attempts = true, calls = true, max_attempts = true, waits = true, log = true }

local new_wait = object.define({
  name = "a wait",
  members = { "min", "median", "max", "count" },
  read = function(data, name)
    ---@type Reading
    local reading = { name = name, value = data[name], why_nil = "no such retry followed a failure in that time" }
    reading.unit = name == "count" and "count" or "time"
    if reading.value and name ~= "count" then
      readings.allow_for_lag(reading, data.lag, readings.stall_within(data.lag))
    end
    return readings.note(reading, data.scope)
  end,
})

local new_attempt = object.define({
  name = "an attempt",
  members = { "at", "duration", "wait", "method", "path", "key", "body_digest", "status", "error", "is_grpc", "grpc" },
})

---@param items? table[]
---@param new fun(data: table): table
---@param of? ObservationData That they are measurements of.
---@return table[]?
local function objects_of(items, new, of)
  local list = plain.list()
  for i, item in ipairs(items or {}) do
    item.lag, item.scope = of and of.figures.lag, of and of.scope
    list[i] = new(item)
  end
  return items and list
end

---@param data ObservationData
---@param name string
---@return any
local function value_of(data, name)
  local figures = data.figures
  if name == "waits" then
    return objects_of(figures.waits, new_wait, data)
  elseif name == "log" and figures.log_first then
    return objects_of(
      native.attempt_log(
        data.dependencies[1].handle,
        figures.log_first,
        figures.log_count,
        data.route and data.route.handle
      ),
      new_attempt
    )
  end
  return figures[name]
end

---@param data ObservationData
---@param name string
---@return Doubt?
local function doubt_about(data, name)
  local figures, names = data.figures, data.dependencies[1].name .. (#data.dependencies > 1 and " or the others" or "")
  if figures.is_barred and OF_ALL_ATTEMPTS[name] then
    return { message = BARRED .. "; judge those at the caller", spares = support.is_lower_bound }
  elseif figures.is_unused then
    local format = "no attempt has reached %s%s; to assert that, write expect(seen.attempts):equals(0)"
    return { message = format:format(names, data.route and " on that route" or ""), spares = support.is_exactly_zero }
  end
end

---An inferred time supports an expectation only if every time in its range does.
---@param name string
---@param inferred Inferred
---@return Doubt
local function range_doubt(name, inferred)
  local format = "the traffic shows only that %s is from %.0fms to %.0fms; "
    .. "pass it straight to expect with bounds that allow for both, or raise the load's rate"
  return {
    message = format:format(name, math.floor(inferred.earliest), math.ceil(inferred.latest)),
    spares = function(holds)
      return holds(inferred.earliest) and holds(inferred.latest)
    end,
  }
end

---@param data ObservationData
---@param name string
---@return any
local function read_breaker(data, name)
  if #data.dependencies > 1 or data.route then
    mistake.raise("%s is of one whole dependency; write dep:observe(), with no route", name)
  end
  data.breaker = data.breaker or native.infer_breaker(data.dependencies[1].handle, data.phase, data.until_ns)
  local inferred, field = data.breaker[name], FIELDS[name]
  ---@type Reading
  local reading = {
    name = name,
    value = inferred.value,
    unit = field.unit,
    why_nil = inferred.doubt or field.why_nil,
    is_doubtful = not inferred.value and data.stall > 0,
  }
  if inferred.earliest then
    reading.doubt = range_doubt(name, inferred)
    readings.allow_for_lag(reading, data.stall, data.stall)
  end
  readings.note(reading, data.scope)
  if field.unit and inferred.doubt then
    -- A script that tests for nil would take "unknown" for "it did not happen".
    reading.doubt = evidence.note(name, { message = ("%s is unknown: %s"):format(name, inferred.doubt) })
  end
  return reading.value
end

local new_observation = object.define({
  name = "an observation",
  members = order.keys(FIELDS),
  ---@param data ObservationData
  ---@param name string
  read = function(data, name)
    local figures, field = data.figures, FIELDS[name]
    if field.of_breaker then
      return read_breaker(data, name)
    end
    local where = data.dependencies[1].name .. (data.route and " on that route" or "")
    local silence = figures.attempts == 0 and ("no attempt reached %s in that time"):format(where)
    if #data.dependencies > 1 and (name == "log" or name == "quiet_for") then
      mistake.raise("%s is of one dependency; write dep:observe()", name)
    end
    for _, dependency in ipairs(name == "needless_retries" and data.dependencies or {}) do
      dependency.expects_4xx = true
    end
    ---@type Reading
    local reading = {
      name = name,
      value = value_of(data, name),
      unit = field.unit,
      why_nil = not field.of_wire and figures.doubt
        or name == "quiet_for" and figures.is_barred and BARRED
        or silence
        or field.why_nil,
      is_doubtful = (name == "backoff" or name == "jitter") and figures.lag >= readings.TELLING_LAG_MS,
      doubt = doubt_about(data, name),
    }
    if field.unit == "time" and reading.value then
      readings.allow_for_lag(reading, data.stall, data.stall)
    end
    return readings.note(reading, data.scope)
  end,
  ---@param data ObservationData
  plain = function(data)
    local fields = {}
    for name, field in pairs(FIELDS) do
      if name ~= "log" and not field.of_breaker then
        fields[name] = value_of(data, name)
      end
    end
    return fields
  end,
})

---@param dependencies DependencyData[]
---@param ... any A phase, options, both or neither.
---@return table
return function(dependencies, ...)
  verdict.need_scenario("observe")
  local handles = {}
  for i, dependency in ipairs(dependencies) do
    if dependency.scheme == "tcp" or route.has_statements(dependency) then
      mistake.raise("observe reads HTTP, and %s is a %s:// dependency", dependency.name, dependency.scheme)
    end
    handles[i] = dependency.handle
  end
  local query = route.read_query(dependencies, { "route" }, USAGE, ...)
  local phase = query.phase
  local figures = native.observe(phase and phase.handle, query.route and query.route.handle, table.unpack(handles))
  if figures.is_partial then
    route.refuse_partial(query, "10,000 attempts")
  end
  local stall = readings.stall_within(phase and phase.lag or native.lag())
  return new_observation({
    dependencies = dependencies,
    figures = figures,
    scope = readings.scope(not dependencies[2] and dependencies[1] or nil, phase),
    route = query.route,
    phase = phase and phase.handle,
    until_ns = native.now(),
    stall = stall,
  })
end
