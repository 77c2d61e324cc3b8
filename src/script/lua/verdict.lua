-- What a scenario has shown so far, and the verdict that follows from it.
local mistake = require("mistake")
local native = require("native")
local plain = require("plain")
local source = require("source")

local verdict = {}

local EXPECTATION_LIMIT = 100000
local WARNING_LIMIT = 100

---@class Expectation: Place
---@field label? string
---@field source? string
---@field passed boolean
---@field actual any Packed.
---@field got string The actual value, for people.
---@field expected string
---@field bound? number Of a number that failed: the bound that it was nearest to.
---@field at_ms? number When it was judged.
---@field scope? Scope What it measured, if that is certain.
---@field lag_explains? boolean Without Squall's own lag, it might have gone the other way.
---@field message? string The evidence that it lacked, if it failed for that.

---@class Remark: Place
---@field id? string Of a failure.
---@field message string

local expectations = plain.list() ---@type Expectation[]
local failures = plain.list() ---@type Remark[]
local warnings = plain.list() ---@type Remark[]
local doubts = {} ---@type Remark[]
local warned = {} ---@type table<string, boolean>
local records = {} ---@type table<string, any>
local record_units ---@type table<string, string>?
local closing_checks = {} ---@type function[]

---Whether a scenario's function has been called. Until then the top level is running.
verdict.has_begun = false

---Set once the file has a workload. What fails in any other file is then only counted.
verdict.own_file = nil ---@type string?
verdict.failures_aside = 0

---@param place Place
---@return boolean
function verdict.is_aside(place)
  return verdict.own_file ~= nil and place.file ~= nil and place.file ~= verdict.own_file
end

---@param name string A function that the top level may not call.
function verdict.need_scenario(name)
  if not verdict.has_begun then
    mistake.raise("%s belongs inside a scenario; the top level only declares things", name)
  end
end

---@param expectation Expectation
function verdict.add(expectation)
  if verdict.is_aside(expectation) then
    verdict.failures_aside = verdict.failures_aside + (expectation.passed and 0 or 1)
    return
  elseif #expectations == EXPECTATION_LIMIT then
    mistake.raise("a scenario may have at most %d expectations", EXPECTATION_LIMIT)
  end
  expectation.at_ms = native.now() / 1e6
  expectation.source = source.text(expectation)
  expectation.label = expectation.label or expectation.source
  native.keep(expectation.label, expectation.source, expectation.actual, expectation.got, expectation.expected)
  expectations[#expectations + 1] = expectation
  if not expectation.passed and not native.is_dry then
    native.tell("failure", ("%s: expected %s, got %s"):format(expectation.label, expectation.expected, expectation.got))
    if native.stops_at_failure and coroutine.isyieldable() then
      native.halt()
    end
  end
end

---Fails the scenario for something other than an expectation.
---@param place Place
---@param id string
---@param message string
function verdict.fail(place, id, message)
  if id ~= "app-exited" and verdict.is_aside(place) then
    verdict.failures_aside = verdict.failures_aside + 1
    return
  end
  failures[#failures + 1] = { id = id, message = message, file = place.file, line = place.line }
end

---Keeps the scenario from passing, for something that is no failure of the system under test.
---@param place Place
---@param message string
function verdict.withhold(place, message)
  local key = ("%s:%s:%s"):format(place.file, place.line, message)
  if not warned[key] and not verdict.is_aside(place) then
    warned[key] = true
    doubts[#doubts + 1] = { message = message, file = place.file, line = place.line }
  end
end

---The fibers of `abort_if`. They read figures all the time, which must leave no trace.
---@type table<thread, boolean>
verdict.guards = {}

---@return boolean
function verdict.is_in_guard()
  return verdict.guards[coroutine.running()] or false
end

---Warns about a line, once for each `format`.
---@param place Place
---@param format string
---@param ... any
function verdict.warn_at(place, format, ...)
  local key = ("%s:%s:%s"):format(place.file, place.line, format)
  if not warned[key] and #warnings < WARNING_LIMIT and not verdict.is_in_guard() then
    warned[key] = true
    warnings[#warnings + 1] = { message = format:format(...), file = place.file, line = place.line }
  end
end

---Warns about the line that is running.
---@param format string
---@param ... any
function verdict.warn(format, ...)
  verdict.warn_at(source.here(), format, ...)
end

---@param name string
---@param value any
---@param unit? string
function verdict.record(name, value, unit)
  name = plain.name(name, "record's name")
  if type(value) == "function" then
    mistake.raise("a record is a number, string, boolean or table, not a function")
  end
  local packed = plain.pack(value, true)
  native.discard(records[name])
  records[name] = nil
  native.keep(packed)
  records[name] = packed
  if unit or record_units then
    record_units = record_units or {}
    record_units[name] = unit
  end
end

---Has `check` called when the scenario's function returns.
---@param check function
function verdict.at_close(check)
  closing_checks[#closing_checks + 1] = check
end

local checks_of_top_level ---@type integer?

---Starts a scenario. If it has run before, what that run showed is forgotten.
function verdict.begin()
  checks_of_top_level = checks_of_top_level or #closing_checks
  if verdict.has_begun then
    expectations, failures, doubts, warned = plain.list(), plain.list(), {}, {}
    closing_checks = table.move(closing_checks, 1, checks_of_top_level, 1, {})
  end
  verdict.has_begun = true
end

---@param place Place Of the scenario.
function verdict.close(place)
  for _, check in ipairs(closing_checks) do
    check()
  end
  if #expectations == 0 then
    verdict.fail(place, "no-expectation", "the scenario has no expectation, so it could never fail")
  end
end

---@param ending string
---@param problem? Problem
---@return "passed"|"failed"|"no_verdict"|"error"|"interrupted"
local function decide(ending, problem)
  if problem then
    return problem.kind == "environment" and "no_verdict" or "error"
  elseif ending ~= "done" and ending ~= "halted" and ending ~= "aborted" then
    return "interrupted"
  end
  local result = #failures > 0 and "failed" or "passed"
  for _, expectation in ipairs(expectations) do
    if not expectation.passed then
      result = expectation.lag_explains and result ~= "failed" and "no_verdict" or "failed"
    end
  end
  return result
end

---With no harm done, what was expected of the system says nothing.
local function set_aside_for_dry_run()
  local kept = plain.list()
  for _, failure in ipairs(failures) do
    table.insert(failure.id == "aborted" and kept or warnings, failure)
  end
  expectations, failures = plain.list(), kept
  verdict.withhold({}, "a dry run has no verdict; its hits are what each fault would have hit")
end

---@param ending string
---@param problem? Problem
---@return table
function verdict.result(ending, problem)
  if native.is_dry then
    set_aside_for_dry_run()
  end
  local result = decide(ending, problem)
  for _, doubt in ipairs(doubts) do
    if result == "passed" then
      result, problem =
        "no_verdict", { kind = "environment", message = doubt.message, file = doubt.file, line = doubt.line }
    else
      warnings[#warnings + 1] = doubt
    end
  end
  return {
    verdict = result,
    passed = result == "passed",
    halted = ending == "halted" or nil,
    error = problem,
    expectations = expectations,
    failures = failures,
    warnings = warnings,
    records = records,
    record_units = record_units,
  }
end

return verdict
