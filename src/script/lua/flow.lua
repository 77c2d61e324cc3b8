-- Time in a scenario: phases, waits, and functions that run side by side.
local describe = require("describe")
local evidence = require("evidence")
local mistake = require("mistake")
local native = require("native")
local object = require("object")
local plain = require("plain")
local readings = require("readings")
local source = require("source")
local verdict = require("verdict")

local flow = {}

local PHASE_LIMIT = 10000
local SHORTEST_POLL_NS = 10000000

---@class PhaseData
---@field name string
---@field handle lightuserdata
---@field start number Milliseconds, as is `duration`.
---@field duration number
---@field lag number Milliseconds by which Squall fell behind in it.

---@type Class
flow.phase_class = { name = "a phase", members = { "name", "start", "duration" } }
local new_phase = object.define(flow.phase_class)
local phase_count = 0

---@return number
function flow.now()
  return native.now() / 1e6
end

---@param duration string
function flow.sleep(duration)
  verdict.need_scenario("sleep")
  native.sleep_until(native.now() + plain.read("duration", duration, "sleep"))
end

---@param name string
---@param extent string|function
---@return table
function flow.phase(name, extent)
  verdict.need_scenario("phase")
  name = plain.name(name, "phase's name")
  local length_ns = type(extent) ~= "function" and plain.read("span", extent, "phase's length")
  if phase_count == PHASE_LIMIT then
    mistake.raise("a scenario may have at most %d phases", PHASE_LIMIT)
  end
  phase_count = phase_count + 1

  local start_ns, handle, lag_before = native.now(), mistake.check(native.open_phase(name)), native.lag()
  if type(extent) == "function" then
    extent()
  else
    native.sleep_until(start_ns + length_ns)
  end
  native.close_phase(handle)
  return new_phase({
    name = name,
    handle = handle,
    start = start_ns / 1e6,
    duration = (native.now() - start_ns) / 1e6,
    lag = native.lag() - lag_before,
  })
end

---Runs a wait that counts as an expectation. If it runs out, the scenario ends there.
---@param name string
---@param limit string
---@param goal string
---@param wait fun(deadline_ns: integer): boolean, string? Whether it got there, and if not, what it saw: words that the time follows.
---@param dependency? string The name of the one that it watches.
---@return number milliseconds
function flow.await(name, limit, goal, wait, dependency)
  verdict.need_scenario(name)
  local limit_ns = plain.read("duration", limit, name .. "'s limit")
  local place, start_ns, lag_before = source.here(), native.now(), native.lag()
  local is_reached, seen = wait(start_ns + limit_ns)
  local lag_after, late = native.lag()
  local taken, lag = (native.now() - start_ns) / 1e6, lag_after - lag_before
  local passed = is_reached and native.now() - start_ns <= limit_ns
  local is_lag_telling = readings.is_lag_telling(lag, limit_ns / 1e6)
  local scope = { dependency = dependency, start_ms = start_ns / 1e6, end_ms = native.now() / 1e6 }
  verdict.add({
    scope = scope,
    file = place.file,
    line = place.line,
    passed = passed,
    actual = is_reached and taken or native.null,
    got = (is_reached and goal .. " after" or seen) .. " " .. describe(taken, "time"),
    expected = goal .. " within " .. limit,
    lag_explains = not passed and (is_lag_telling or is_reached and taken - lag <= limit_ns / 1e6) or nil,
  })
  if not passed and not native.is_dry and not verdict.is_aside(place) then
    native.halt()
  end
  ---@type Reading
  local reading = { name = name, value = taken, unit = "time" }
  -- What a wait depends on is unknown, so any stall counts.
  readings.allow_for_lag(reading, lag, math.max(readings.stall_within(lag), late))
  -- Most scripts drop this value, so having it is no use of it.
  reading.is_likely_lag = nil
  return readings.note(reading, scope)
end

---Whether Lua takes as true an answer that its author cannot have meant that way.
---@param answer any
---@return boolean
local function is_true_by_accident(answer)
  local is_state = answer == "closed" or answer == "open" or answer == "half_open"
  local is_empty = type(answer) == "table" and next(object.unwrap(answer)) == nil
  local reading = type(answer) == "number" and readings.find(answer) or {}
  return answer == 0 or reading.unit == "share" or is_state or is_empty or type(answer) == "function"
end

---@param condition fun(): any
---@return boolean
function flow.ask(condition)
  local answer = condition()
  if is_true_by_accident(answer) then
    mistake.raise("the function returned %s, which Lua takes as true; return a comparison", describe(answer))
  end
  return answer and true or false
end

---@param condition fun(): any
---@param limit string
---@return number
function flow.wait_until(condition, limit)
  mistake.need(condition, "function", 'wait_until(function() return ... end, "5s")')
  return flow.await("wait_until", limit, "true", function(deadline_ns)
    local start_ns = native.now()
    while true do
      local answer = evidence.poll(function()
        return flow.ask(condition)
      end)
      if answer or native.now() >= deadline_ns then
        return answer, "false for the whole"
      end
      local pause_ns = math.max(SHORTEST_POLL_NS, (native.now() - start_ns) // 1000)
      native.sleep_until(math.min(native.now() + pause_ns, deadline_ns))
    end
  end)
end

---@param ... function
---@return any ...
function flow.parallel(...)
  verdict.need_scenario("parallel")
  local bodies, fibers, results = table.pack(...), {}, {}
  for i = 1, bodies.n do
    mistake.need(bodies[i], "function", "parallel(function() ... end, function() ... end)")
  end
  for i, body in ipairs(bodies) do
    fibers[i] = native.spawn(function()
      results[i] = body()
    end)
  end
  for _, fiber in ipairs(fibers) do
    native.join(fiber)
  end
  return table.unpack(results, 1, bodies.n)
end

return flow
