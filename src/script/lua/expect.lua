-- `expect` and its matchers.
local describe = require("describe")
local evidence = require("evidence")
local mistake = require("mistake")
local native = require("native")
local object = require("object")
local order = require("order")
local plain = require("plain")
local readings = require("readings")
local source = require("source")
local verdict = require("verdict")

---@class Subject: Place
---@field value any
---@field label? string
---@field reading? Reading The measurement that it probably is.
---@field is_reading boolean It certainly is.
---@field unit? Unit

---Subjects that no matcher has judged yet.
---@type table<Subject, boolean>
local unjudged = {}

verdict.at_close(function()
  local first ---@type Subject?
  for subject in pairs(unjudged) do
    first = first and first.line <= subject.line and first or subject
  end
  if first then
    mistake.raise_at(first, "expect(...) checks nothing without a matcher, such as :equals(true)")
  end
end)

local UNIT_NAMES = { time = "a time", share = "a share", count = "a count", ratio = "a ratio" }

---Reads a bound as a number, and refuses one that does not fit what was measured.
---@param subject Subject
---@param bound any
---@return number
local function read_bound(subject, bound)
  local reading = subject.is_reading and subject.reading or {}
  if type(bound) == "number" then
    if reading.unit == "share" and bound > 1 then
      mistake.raise('%s is a share from 0 to 1, and %s is past that; write "%s%%"', reading.name, bound, bound)
    end
    return bound
  elseif type(bound) ~= "string" then
    mistake.raise('a bound is a number, a duration such as "250ms" or a share such as "5%%", not %s', describe(bound))
  end
  local unit = bound:find("%", 1, true) and "share" or "time"
  if reading.unit and reading.unit ~= unit and not (reading.unit == "ratio" and unit == "share") then
    mistake.raise('%s is %s, and "%s" is %s', reading.name, UNIT_NAMES[reading.unit], bound, UNIT_NAMES[unit])
  end
  subject.unit = unit
  return unit == "share" and plain.read("share", bound, "the bound") or plain.read("duration", bound, "the bound") / 1e6
end

---@param subject Subject
---@param bounds any[]
---@return string
local function describe_actual(subject, bounds)
  if subject.value ~= nil then
    return describe(subject.value, subject.unit, bounds)
  end
  local reading = subject.reading
  return "nil: " .. (reading and reading.why_nil or "nothing was measured, and nil fails every expectation")
end

---Whether `holds` gives `answer` for any value from `low` to `high`.
---@param low? number
---@param high? number
---@param holds fun(value: any): boolean
---@param bounds any[]
---@param answer boolean
---@return boolean
local function might_give(low, high, holds, bounds, answer)
  if not low or not high then
    return false
  end
  for _, value in ipairs({ low, high, table.unpack(bounds) }) do
    if type(value) == "number" and value >= low and value <= high and holds(value) == answer then
      return true
    end
  end
  return false
end

---What is missing from a reading that an expectation was given directly.
---@param subject Subject
---@param holds fun(value: any): boolean
---@param matcher string
---@return string?
local function missing_evidence(subject, holds, matcher)
  local doubt = subject.reading and subject.reading.doubt
  if not doubt then
    return nil
  elseif doubt.is_lag then
    return evidence.settle(doubt)
  elseif not subject.is_reading or (doubt.is_shown and doubt.place.line ~= subject.line) then
    return nil
  end
  evidence.settle(doubt)
  return not (doubt.spares and doubt.spares(holds, matcher)) and doubt.message or nil
end

---Whether an expectation that held might have failed without Squall's own lag.
---@param reading Reading
---@param holds fun(value: any): boolean
---@param bounds any[]
---@return boolean?
local function may_owe_to_lag(reading, holds, bounds)
  if reading.likely_low then
    return might_give(reading.likely_low, reading.likely_high, holds, bounds, false)
  end
  return reading.is_likely_lag
end

---@param value any
---@param bounds any[]
---@return number?
local function nearest_bound(value, bounds)
  local low, high = bounds[1], bounds[#bounds]
  if type(value) == "number" and type(low) == "number" then
    local bound = value > high and high or low
    return math.abs(bound) < math.huge and bound or nil
  end
end

---@param subject Subject
---@param expected string
---@param holds fun(value: any): boolean
---@param bounds any[]
---@param matcher? string
local function judge(subject, expected, holds, bounds, matcher)
  unjudged[subject] = nil
  local reading, held = subject.reading, subject.value ~= nil and holds(subject.value)
  local missing = missing_evidence(subject, holds, matcher or "")
  ---@type Expectation
  local expectation = {
    file = subject.file,
    line = subject.line,
    label = subject.label,
    passed = held,
    actual = plain.pack(subject.value, true),
    got = describe_actual(subject, bounds),
    expected = expected,
    bound = not held and nearest_bound(subject.value, bounds) or nil,
    scope = subject.is_reading and subject.reading.scope or nil,
  }
  if held and missing then
    expectation.passed, expectation.message = false, missing
    expectation.got = expectation.got .. ", but " .. missing
  elseif held and reading and may_owe_to_lag(reading, holds, bounds) then
    expectation.passed, expectation.lag_explains = false, true
    expectation.got = expectation.got .. ", which may have held only because Squall itself lagged"
  elseif not held and reading then
    expectation.lag_explains = reading.is_doubtful or might_give(reading.low, reading.high, holds, bounds, true) or nil
  elseif not held then
    expectation.lag_explains = evidence.has_lag_at(subject) or nil
  end
  verdict.add(expectation)
end

---@param subject Subject
---@param bound any
---@return string
local function describe_bound(subject, bound)
  return type(bound) == "string" and bound or describe(bound, subject.unit, { subject.value })
end

---@param words string
---@param compare fun(value: number, bound: number): boolean
---@return fun(subject: Subject, bound: any)
local function comparison(words, compare)
  return function(subject, bound)
    local limit = read_bound(subject, bound)
    if bound == 1 and subject.is_reading and subject.reading.name == "error_rate" and compare(0.5, 1) then
      mistake.raise('error_rate is a share, and 1 is all of it; write "1%%", or "100%%" if that is meant')
    end
    judge(subject, words .. " " .. describe_bound(subject, bound), function(value)
      return type(value) == "number" and compare(value, limit)
    end, { limit })
  end
end

---@param a any
---@param b any
---@return boolean
local function are_equal(a, b)
  a, b = object.unwrap(a), object.unwrap(b)
  if type(a) ~= "table" or type(b) ~= "table" or a == b then
    return a == b
  end
  for key, value in next, a do
    if not are_equal(value, rawget(b, key)) then
      return false
    end
  end
  for key in next, b do
    if rawget(a, key) == nil then
      return false
    end
  end
  return true
end

---@param list any[]
---@param wanted any[]
---@return boolean
local function has_in_order(list, wanted)
  local found = 0
  for _, item in ipairs(list) do
    if found < #wanted and are_equal(item, wanted[found + 1]) then
      found = found + 1
    end
  end
  return found == #wanted
end

---@type table<string, fun(subject: Subject, ...: any)>
local matchers = {
  below = comparison("below", function(value, bound)
    return value < bound
  end),
  at_most = comparison("at most", function(value, bound)
    return value <= bound
  end),
  above = comparison("above", function(value, bound)
    return value > bound
  end),
  at_least = comparison("at least", function(value, bound)
    return value >= bound
  end),
}

function matchers.between(subject, from, to)
  local low, high = read_bound(subject, from), read_bound(subject, to)
  if low > high then
    mistake.raise("between takes the lower bound first")
  end
  local expected = ("between %s and %s"):format(describe_bound(subject, from), describe_bound(subject, to))
  judge(subject, expected, function(value)
    return type(value) == "number" and value >= low and value <= high
  end, { low, high })
end

function matchers.equals(subject, wanted)
  if wanted == nil then
    mistake.raise("nil fails every expectation; to check for it, write expect(value == nil):equals(true)")
  end
  local has_unit = type(wanted) == "string" and wanted:find("^%s*[%d.].*[%a%%]%s*$")
  local is_bound = type(subject.value) == "number" and (type(wanted) == "number" or has_unit)
  local target = is_bound and read_bound(subject, wanted) or wanted
  judge(subject, is_bound and describe_bound(subject, wanted) or describe(wanted), function(value)
    return are_equal(value, target)
  end, { target })
end

function matchers.contains(subject, wanted, spare)
  local part = object.unwrap(wanted)
  if spare ~= nil then
    mistake.raise('contains takes one argument; for several items, write :contains({ "open", "closed" })')
  elseif type(part) == "table" and #part > 0 and #order.keys(part) ~= #part then
    mistake.raise("contains takes a list with no holes and no named keys, not %s", describe(part))
  elseif part == nil or part == "" or (type(part) == "table" and next(part) == nil) then
    mistake.raise("everything contains %s, so this could never fail", describe(part))
  end
  local items = type(part) == "table" and #part > 0 and part or { part }
  judge(subject, "to contain " .. describe(part), function(value)
    if type(value) == "string" then
      return type(part) == "string" and value:find(part, 1, true) ~= nil
    end
    return type(value) == "table" and has_in_order(object.unwrap(value), items)
  end, {}, "contains")
end

mistake.limit_arguments(matchers, { above = 1, at_least = 1, at_most = 1, below = 1, between = 2, equals = 1 }, true)

local new_subject = object.define({ name = "expect(...)", methods = matchers })

---@param value any
---@param label? string
return native.framed(function(value, label)
  verdict.need_scenario("expect")
  local place, reading = source.here(), readings.find(value)
  local is_reading = reading ~= nil and readings.is_named_at(reading, place)
  ---@type Subject
  local subject = {
    file = place.file,
    line = place.line,
    value = value,
    label = label ~= nil and plain.name(label, "expect's label") or nil,
    reading = reading,
    is_reading = is_reading,
    unit = reading and is_reading and reading.unit or nil,
  }
  unjudged[subject] = true
  return new_subject(subject)
end)
