-- Handles requests for a minute, and forgets to remove their listeners.
local listeners = {}
local stop = os.clock() + 60
while os.clock() < stop do
  for number = 1, 2000 do
    local request = { path = "/item/" .. number, headers = { "accept", "cookie" } }
    if number == 1 then listeners[#listeners + 1] = function() return request.path end end
  end
end
