-- What the host calls: a file's top level, one of its scenarios, and the result.
local app = require("app")
local dependency = require("dependency")
local destination = require("destination")
local drill = require("drill")
local flow = require("flow")
local mistake = require("mistake")
local native = require("native")
local new_globals = require("globals")
local order = require("order")
local plain = require("plain")
local readings = require("readings")
local source = require("source")
local verdict = require("verdict")
local workload = require("workload")

local main = {}

local SCENARIO_LIMIT = 10000
local WORDS_FOR_FALSE = { ["0"] = true, ["false"] = true, no = true, off = true }

---@class ScenarioData: Place
---@field name string
---@field body function

local scenarios = {} ---@type ScenarioData[]
local by_name = {} ---@type table<string, ScenarioData>
local running ---@type ScenarioData?
local declared_params = {} ---@type table<string, any>
local given_params ---@type table<string, any>
local sweep ---@type any
local sweep_place ---@type Place?
local problem ---@type Problem?
local file ---@type string
local run_seed ---@type integer

---@param name string
local function need_top_level(name)
  if verdict.has_begun then
    mistake.raise("%s belongs at the top level of the file, not inside a scenario", name)
  end
end

---@type table<string, function>
local functions = {
  abort_if = drill.abort_if,
  app = app.declare,
  dependency = dependency.declare,
  destination = destination.declare,
  note = drill.note,
  now = flow.now,
  observe = dependency.observe_all,
  parallel = flow.parallel,
  pause = drill.pause,
  phase = flow.phase,
  simulated = native.is_simulated,
  sleep = flow.sleep,
  steady = drill.steady,
  wait_until = flow.wait_until,
}

local values = { expect = require("expect"), fault = require("fault").constructors }

---A time is known by its value, as in `expect`. Any kind of reading may be 0, so that shows nothing.
function functions.record(name, value)
  local reading = math.type(value) == "float" and value ~= 0 and readings.find(value)
  verdict.record(name, value, reading and reading.unit == "time" and "ms" or nil)
end

function functions.intercept(options)
  need_top_level("intercept")
  destination.configure(options)
end

function functions.workload(path, name)
  need_top_level("workload")
  return workload.load(path, name, functions, function(own)
    return new_globals(run_seed, own, values)
  end)
end

function functions.scenario(name, body)
  need_top_level("scenario")
  name = plain.name(name, "scenario's name")
  mistake.need(body, "function", 'scenario("name", function() ... end)')
  if by_name[name] then
    mistake.raise('line %d has a scenario named "%s" already', by_name[name].line, name)
  elseif #scenarios == SCENARIO_LIMIT then
    mistake.raise("a file may have at most %d scenarios", SCENARIO_LIMIT)
  end
  local place = source.here()
  by_name[name] = { name = name, body = body, file = place.file, line = place.line }
  scenarios[#scenarios + 1] = by_name[name]
end

function functions.param(name, default)
  need_top_level("param")
  name = plain.read("text", name, "param's name")
  local value = given_params[name]
  if value == nil then
    value = default
  elseif type(default) == "boolean" and value and WORDS_FOR_FALSE[tostring(value):lower()] then
    mistake.raise("Lua takes %s as true; write --set %s=false", value, name)
  end
  local packed = plain.pack(value, true)
  native.keep(packed)
  declared_params[name] = packed
  return value
end

function functions.tune(options)
  need_top_level("tune")
  mistake.need(options, "table", "tune({ vary = { ... } })")
  if sweep then
    mistake.raise("a file may have only one tune")
  end
  local packed = plain.pack(options)
  native.keep(packed)
  sweep, sweep_place = packed, source.here()
end

mistake.limit_arguments(functions, {
  app = 2,
  dependency = 2,
  destination = 1,
  intercept = 1,
  workload = 2,
  observe = 3,
  phase = 2,
  scenario = 2,
  sleep = 1,
  wait_until = 2,
})

---The top level runs again for each scenario, so what it does for the others must cost next to
---nothing. They were checked when the file's scenarios were listed.
---@param declare function
---@return function
local function only_chosen(declare)
  local count, chosen = 0, native.only_scenario
  return function(...)
    count = count + 1
    if count == chosen or verdict.has_begun then
      declare(...)
    end
  end
end

---@param path string
---@param text string
---@param params table<string, any>
---@param seed integer
---@return function
function main.top_level(path, text, params, seed)
  file, given_params, run_seed = path, params, seed
  if native.only_scenario > 0 then
    functions.scenario = only_chosen(functions.scenario)
  end
  local globals = new_globals(seed, functions, values)
  return function()
    local chunk, message = source.load(path, text, globals)
    assert(chunk or error(message, 0))()
  end
end

---@param index integer
---@return function
function main.scenario(index)
  running, problem = scenarios[native.only_scenario > 0 and 1 or index], nil
  verdict.begin()
  return function()
    if not running then
      return mistake.raise("the top level must declare the same scenarios each time that it runs")
    end
    running.body()
    verdict.close(running)
    app.await_deaths()
  end
end

---@param thread thread
---@param raised any
function main.fail(thread, raised)
  problem = mistake.describe(thread, raised)
  problem.file = problem.file or file
end

---@return any
function main.outline()
  local list = plain.list()
  for i, scenario in ipairs(scenarios) do
    list[i] = { name = scenario.name, line = scenario.line }
  end
  return plain.pack({
    scenarios = list,
    params = setmetatable(order.keys(declared_params), native.list_mark),
    dependencies = dependency.names,
    places = dependency.places,
    inputs = native.only_scenario == 0 and source.inputs or nil,
    tune = sweep,
    tune_place = sweep_place,
    error = problem,
  })
end

---@param ending string
---@param detail string The time limit that ran out, or the error that ended the run.
---@param blame "mistake"|"environment"|"app" Whose fault that error is.
---@param culprit string The app that caused it, if one did.
---@param misses table<string, string> By dependency, what its mock had no response for.
---@return any
function main.result(ending, detail, blame, culprit, misses)
  for _, name in ipairs(dependency.names) do
    if misses[name] then
      verdict.fail(dependency.places[name], "not-mocked", name .. ": " .. misses[name])
    end
  end
  local place = app.places[culprit] or {}
  if ending == "fatal_error" and blame == "app" then
    verdict.fail(place, "app-exited", culprit .. ": " .. detail)
    ending = "halted"
  elseif ending == "fatal_error" then
    problem = {
      kind = blame == "mistake" and "mistake" or "environment",
      message = detail,
      file = place.file,
      line = place.line,
    }
    problem.field = culprit ~= "" and culprit or nil
  elseif ending == "out_of_time" then
    local message = ("the scenario was still running after %s; --time-limit allows more"):format(detail)
    problem = { kind = "lua", message = message, file = file, line = running and running.line }
  elseif ending == "aborted" then
    verdict.fail(running or { file = file }, "aborted", "aborted: the operator stopped the drill")
  end
  local result = verdict.result(ending, problem)
  result.file, result.seed, result.params = file, run_seed, declared_params
  result.name, result.line = running and running.name, running and running.line
  return plain.pack(result)
end

return main
