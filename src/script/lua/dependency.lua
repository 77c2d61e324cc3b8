-- `dependency`, and the methods of what it returns.
local evidence = require("evidence")
local fault = require("fault")
local flow = require("flow")
local lag = require("lag")
local mistake = require("mistake")
local native = require("native")
local object = require("object")
local observation = require("observation")
local plain = require("plain")
local readings = require("readings")
local route = require("route")
local source = require("source")
local statistics = require("statistics")
local support = require("support")
local verdict = require("verdict")

local dependency = {}

local STATS_WAIT_LIMIT_NS = 30000000000
local STATS_WAIT_WARNING_NS = 1000000000
local STATS_KEYS = { "last", "route", "endpoint" }
local STATS_USAGE = 'stats takes what phase(...) returned, or { last = "10s" }, or nothing; '
  .. 'for one route, add { route = "GET /items/*" }'

---@class DependencyData
---@field name string
---@field handle lightuserdata
---@field endpoints? integer That a balancer picks among, or 0.
---@field has_breaker? boolean
---@field has_signal? boolean Its breaker can open with no traffic of its own.
---@field lacks table<string, string> For each count that can only be 0, the setting that it needs.
---@field state_read_at? Place Where the script first relied on the state of its breaker.
---@field expects_4xx? boolean The script has looked at a 4xx response of it.
---@field scheme "http"|"https"|"tcp"|"postgres"|"redis"|"rediss"

---The names that have been declared.
dependency.names = plain.list()

---Where each was.
---@type table<string, Place>
dependency.places = {}

local new_load = object.define({
  name = "a load",
  methods = {
    stop = function(data)
      native.stop_load(data.handle)
    end,
    set_rate = function(data, rate)
      mistake.check(native.set_rate(data.handle, plain.pack(rate)))
    end,
  },
})

local methods = { inject = fault.inject, request = require("reply") }
dependency.methods = methods

---@param self DependencyData
function methods.load(self, options)
  return new_load({ handle = mistake.check(native.load(self.handle, plain.pack(options))) })
end

---@param self DependencyData
function methods.heal(self)
  native.heal(self.handle)
end

---@param self DependencyData
---@param name string
local function note_use_of_state(self, name)
  if self.has_breaker and not self.has_signal and not self.state_read_at and not verdict.is_in_guard() then
    self.state_read_at = not source.only_shows(source.here(), name) and source.here() or nil
  end
end

---@param self DependencyData
function methods.state(self)
  evidence.note("state", support.breaker_doubt(self))
  note_use_of_state(self, "state")
  return native.state(self.handle)
end

---@param self DependencyData
function methods.wait_for(self, state, limit)
  mistake.need_one_of(state, { "closed", "open", "half_open" }, "state")
  local doubt = support.breaker_doubt(self)
  if doubt then
    evidence.fail(source.here(), doubt.message)
  end
  note_use_of_state(self, "wait_for")
  return flow.await("wait_for", limit, state, function(deadline_ns)
    local start_ns, lag_before, changes_before = native.now(), native.lag(), native.state_changes(self.handle)
    local is_reached = native.await_state(self.handle, state, deadline_ns)
    if is_reached and state ~= "closed" and native.lag() - lag_before >= readings.TELLING_LAG_MS then
      if lag.may_have_opened(native.stats_of_last(self.handle, native.now() - start_ns + 1)) then
        verdict.withhold(source.here(), "the breaker may have opened only because Squall itself lagged")
      end
    end
    local last, changes = native.state(self.handle), native.state_changes(self.handle) - changes_before
    if changes == 0 then
      return is_reached, last .. " for the whole"
    end
    return is_reached,
      ("never %s: it changed state %d time%s, and was %s after"):format(
        state,
        changes,
        changes == 1 and "" or "s",
        last
      )
  end, self.name)
end

---@param self DependencyData
---@param query Query
---@return userdata samples
---@return table? figures
local function await_stats(self, query)
  local start_ns = native.now()
  local deadline_ns = not verdict.is_in_guard() and start_ns + STATS_WAIT_LIMIT_NS or nil
  local samples, figures, gave_up = native.stats(
    self.handle,
    query.phase and query.phase.handle,
    deadline_ns,
    query.route and query.route.handle,
    query.endpoint
  )
  if gave_up then
    local format = "stats did not wait for requests that a hang holds with no timeout; "
      .. "it counts them as unfinished, at the age that a wait of %s would give them; "
      .. "the report shows their real age"
    verdict.warn(format, native.duration_text(STATS_WAIT_LIMIT_NS))
  elseif native.now() - start_ns > STATS_WAIT_WARNING_NS then
    local format = "stats waited %s for requests to end, while load and faults went on"
    verdict.warn(format, native.duration_text(native.now() - start_ns))
  end
  return samples, figures
end

---@param self DependencyData
function methods.stats(self, ...)
  verdict.need_scenario("stats")
  local query = route.read_query({ self }, STATS_KEYS, STATS_USAGE, ...)
  local scope = readings.scope(self, query.phase)
  local samples, figures, stretch
  if query.last ~= nil then
    local span_ns = plain.read("span", query.last, "last")
    samples, figures = native.stats_of_last(self.handle, span_ns, query.route and query.route.handle)
    scope.start_ms = math.max(scope.end_ms - span_ns / 1e6, 0)
    stretch = "that ended in the last " .. query.last
  else
    samples, figures = await_stats(self, query)
    stretch = query.phase and ('in the phase "%s"'):format(query.phase.name) or "so far"
  end
  if query.endpoint then
    stretch = ("at endpoint %d %s"):format(query.endpoint, stretch)
  end
  if not figures then
    route.refuse_partial(query, "100,000 requests")
  end
  return statistics.new({
    dependency = self,
    samples = samples,
    figures = figures --[[@as table]],
    stretch = query.route and ('on the route "%s" %s'):format(query.route.text, stretch) or stretch,
    scope = scope,
    route = query.route,
    endpoint = query.endpoint,
  })
end

---@param self DependencyData
function methods.observe(self, ...)
  return observation({ self }, ...)
end

local ARGUMENT_LIMITS = { heal = 0, inject = 2, load = 1, observe = 2, request = 1, state = 0, stats = 2, wait_for = 2 }
mistake.limit_arguments(methods, ARGUMENT_LIMITS, true)

---@type Class
local class = {
  name = "a dependency",
  members = { "name", "url", "address", "port", "host", "named_url", "ca_file" },
  methods = methods,
  plain = function(data)
    return { dependency = data.name }
  end,
}
local new_dependency = object.define(class)

---@param list table[]
---@param ... any
---@return table
function dependency.observe_all(list, ...)
  local usage = "observe({ first, second }), or dep:observe() for one"
  mistake.need(list, "table", usage)
  local dependencies, is_listed = {}, {}
  for i = 1, object.data(list, class) and 1 or math.max(#list, 1) do
    local data = object.data(rawget(list, i), class)
    if not data or is_listed[data] then
      mistake.raise("expected a list of different dependencies; write %s", usage)
    end
    dependencies[i], is_listed[data] = data, true
  end
  return observation(dependencies, ...)
end

---@param name string
---@param options? table
---@return table
function dependency.declare(name, options)
  name = plain.read("text", name, "dependency's name")
  local handle = mistake.check(native.declare(name, plain.pack(options)))
  local data = native.describe(handle)
  data.name, data.handle, data.lacks = name, handle, native.lacking_parts(handle)
  data.url = ("%s://%s"):format(data.scheme, data.address)
  data.named_url = ("%s://%s:%d"):format(data.scheme, data.host, data.port)
  dependency.names[#dependency.names + 1], dependency.places[name] = name, source.here()
  support.check_at_close(data, source.here())
  return new_dependency(data)
end

return dependency
