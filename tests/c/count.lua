-- Makes objects of every type. After each collection of its own it prints Lua's count of bytes.
io.read()
math.randomseed(1)
local kept = {}
local makers = {
  function(n) return ("x"):rep(n) end,
  function(n) local t = {} for i = 1, n do t[i] = i end return t end,
  function(n) local t = {} for i = 1, n // 50 do t["key" .. i] = i end return t end,
  function(n) return function() return n end end,
  function(n) return coroutine.wrap(function() coroutine.yield(n) end) end,
  function(n) return load("return " .. n) end,
  function(n) return setmetatable({}, { __gc = function() kept[1] = { n } end }) end,
}
for _ = 1, 12 do
  for _ = 1, 1500 do
    kept[math.random(400)] = makers[math.random(#makers)](math.random(2000))
  end
  collectgarbage()
  local kilobytes = collectgarbage("count")
  print(math.tointeger(kilobytes * 1024))
end
