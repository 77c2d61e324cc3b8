-- Calls a server by its name, and trusts the system's CAs. It is also the program under `exec`,
-- since an empty root has no other.
local pay = dependency("pay", { upstream = "https://pay.test:8443" })
local is_faulty = param("faulty", false)

scenario("the server answers", function()
  if is_faulty then
    expect(pay:request().status):equals(503)
  end
  local reply = pay:request()
  expect(reply.error or reply.status):equals(200)
end)
