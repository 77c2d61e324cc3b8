-- The rules of a game day: `steady`, `abort_if`, `pause` and `note`.
local flow = require("flow")
local mistake = require("mistake")
local native = require("native")
local plain = require("plain")
local source = require("source")
local verdict = require("verdict")

local drill = {}

local GUARD_EVERY_NS = 250000000
local GUARD_LIMIT = 100

---@class Guard
---@field label string
---@field condition fun(): any
---@field place Place

local guards = {} ---@type Guard[]

---@param name string
---@param label any
---@param condition any
---@return string label
local function read_rule(name, label, condition)
  verdict.need_scenario(name)
  mistake.need(condition, "function", name .. '("label", function() return ... end)')
  return plain.name(label, name .. "'s label")
end

---@param label string
---@param condition fun(): any
function drill.steady(label, condition)
  label = read_rule("steady", label, condition)
  local place = source.here()
  if flow.ask(condition) then
    native.tell("steady", label)
    return
  end
  native.mark("unsteady", label)
  verdict.withhold(place, "not steady: " .. label)
  native.halt()
end

---@param guard Guard
---@return boolean
local function must_abort(guard)
  local thread = coroutine.running()
  verdict.guards[thread] = true
  local _ <close> = setmetatable({}, {
    __close = function()
      verdict.guards[thread] = nil
    end,
  })
  return flow.ask(function()
    local answers = table.pack(guard.condition())
    if answers.n == 0 then
      mistake.raise_at(
        guard.place,
        "abort_if's function returned nothing, so it could never abort; return true or false"
      )
    end
    return answers[1]
  end)
end

---@param guard Guard
local function check(guard)
  if must_abort(guard) then
    native.mark("abort", guard.label)
    native.heal_all()
    verdict.fail(guard.place, "aborted", "aborted: " .. guard.label)
    native.halt()
  end
end

---@param label string
---@param condition fun(): any
function drill.abort_if(label, condition)
  local guard = { label = read_rule("abort_if", label, condition), condition = condition, place = source.here() }
  if #guards == GUARD_LIMIT then
    mistake.raise("a scenario may call abort_if at most %d times; one call guards all that follows", GUARD_LIMIT)
  end
  guards[#guards + 1] = guard
  native.spawn(function()
    while true do
      native.sleep_until(native.now() + GUARD_EVERY_NS)
      check(guard)
    end
  end)
  check(guard)
end

---@param text string
function drill.pause(text)
  verdict.need_scenario("pause")
  text = plain.name(text, "pause's text")
  mistake.check(native.mark("pause", text))
  native.await_operator(text)
end

---@param text string
function drill.note(text)
  mistake.check(native.mark("note", plain.name(text, "note's text")))
end

verdict.at_close(function()
  -- What went wrong since their last check counts too.
  for _, guard in ipairs(guards) do
    check(guard)
  end
  -- Such a fault may be what opened the breaker that the script waited for.
  local count = native.faults_by_hand()
  if count > 0 then
    local format = "the operator injected %d more fault%s, so the scenario did not run as it is written"
    verdict.withhold({}, format:format(count, count == 1 and "" or "s"))
  end
end)

mistake.limit_arguments(drill, { abort_if = 2, note = 1, pause = 1, steady = 2 })

return drill
