-- Measurements are plain Lua numbers, so they carry no unit and no margin of error. The latest
-- ones are remembered here, where `expect` finds them again by their value.
local evidence = require("evidence")
local native = require("native")
local source = require("source")
local verdict = require("verdict")

local readings = {}

local REMEMBERED = 64

---Percentiles are this exact, so less lag than this share of a time explains nothing.
local PRECISION = 0.01

local LAG_DOUBT = "Squall's own lag changed %s, so what the script made of it cannot be judged; "
  .. "pass it straight to expect, which allows for lag"

---Less lag than this is the ordinary jitter of a busy machine.
readings.TELLING_LAG_MS = 100

---@alias Unit "time"|"share"|"count"|"ratio"

---@class Scope What a measurement is of.
---@field start_ms number
---@field end_ms number
---@field dependency? string

---@class Reading
---@field name string
---@field value any
---@field unit? Unit
---@field low? number Without Squall's own lag, the value would have been from `low` to `high`.
---@field high? number
---@field likely_low? number The part of that range which is likely enough to withhold a pass.
---@field likely_high? number
---@field is_doubtful? boolean Without that lag, it might have been anything.
---@field is_likely_lag? boolean That lag is as likely a cause of the value as anything else.
---@field doubt? Doubt
---@field why_nil? string
---@field scope? Scope

local ring = {} ---@type Reading[]
local count = 0

---@param dependency? DependencyData
---@param phase? PhaseData Without it, the time is all so far.
---@return Scope
function readings.scope(dependency, phase)
  return {
    dependency = dependency and dependency.name,
    start_ms = phase and phase.start or 0,
    end_ms = phase and phase.start + phase.duration or native.now() / 1e6,
  }
end

---@param reading Reading
---@param scope? Scope
---@return any value
function readings.note(reading, scope)
  reading.scope = scope
  local doubt = reading.value ~= nil and reading.doubt or nil
  if not doubt and reading.is_likely_lag and not native.allows_for_lag then
    doubt = { message = LAG_DOUBT:format(reading.name), is_lag = true }
  end
  reading.doubt = evidence.note(reading.name, doubt)
  if not verdict.is_in_guard() then
    ring[count % REMEMBERED + 1] = reading
    count = count + 1
  end
  return reading.value
end

---Whether there was so much lag that it may have changed anything that happened in that time.
---@param lag number Milliseconds.
---@param span number Milliseconds.
---@return boolean
function readings.is_lag_telling(lag, span)
  return lag >= readings.TELLING_LAG_MS and lag >= span / 4
end

---The longest that Squall can have stood still in a stretch with that much lag in all; or 0, if
---that is only the jitter of a busy machine.
---@param lag number Milliseconds.
---@return number
function readings.stall_within(lag)
  local stall = math.min(lag, (select(3, native.lag())))
  return stall >= readings.TELLING_LAG_MS and stall or 0
end

---Sets the margins of a time. Any lag in that time may explain a failure. Lag that passed while it
---waited for something else did not lengthen it, so only the rest can explain a pass.
---@param reading Reading
---@param lag number All the milliseconds of lag in that time.
---@param lost number Those that held up one of its own steps.
function readings.allow_for_lag(reading, lag, lost)
  local value = reading.value
  reading.low, reading.high = math.max(value - lag, 0), value
  reading.likely_low = math.min(math.max(value - lost, reading.low) + PRECISION * value, value)
  reading.likely_high = value
  reading.is_likely_lag = readings.is_lag_telling(lost, value)
end

---The doubt about a text of which only a part was kept. What is in that part is in the whole.
---@param message string
---@return Doubt
function readings.part_doubt(message)
  return {
    message = message .. "; on a text that long, use only expect(text):contains(...)",
    spares = function(_, matcher)
      return matcher == "contains"
    end,
  }
end

---@param value any
---@return Reading? reading The latest with that value.
function readings.find(value)
  for i = count - 1, math.max(count - REMEMBERED, 0), -1 do
    local reading = ring[i % REMEMBERED + 1]
    if rawequal(reading.value, value) and (type(value) ~= "number" or math.type(reading.value) == math.type(value)) then
      return reading
    end
  end
end

---The chain of names, such as `api:stats(outage).p99`, if that is the whole of the first expression.
---@param code string
---@return string? path Without its arguments and indexes.
local function leading_path(code)
  local path, rest = code:gsub("%b()", ""):gsub("%b[]", ""):match("^%s*([%w_.:]+)%s*(.*)")
  local has_operator = path and rest:find("^[^%w_,;]") and not rest:find("^%-%-")
  return not has_operator and path or nil
end

---Whether the script passes the reading to `expect` just as it was read, directly or in a variable.
---Only then is it certain that the value is the reading, and not something else that equals it.
---@param reading Reading
---@param place Place
---@return boolean
function readings.is_named_at(reading, place)
  for arguments in source.statement(place):gmatch("expect%s*(%b())") do
    local path = leading_path(arguments:sub(2, -2))
    if path and path:find("^[%w_]+$") then
      path = leading_path(source.assigned_to(place, path) or "")
    end
    if path and path:match("[.:]([%w_]+)$") == reading.name then
      return true
    end
  end
  return false
end

return readings
