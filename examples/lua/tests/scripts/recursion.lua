-- Runaway recursion ends in Lua's own error, at the depth at which stock Lua gives it.

collectgarbage("incremental") -- Each minor collection would scan the whole stack.

local depth
local function report(name, f, ...)
  depth = 0
  local ok, message = pcall(f, ...)
  print(name, ok, tostring(message):match("^[^\n]*"):sub(-60), depth)
end

local function direct()
  depth = depth + 1
  return 1 + direct()
end

local function variadic(...)
  depth = depth + 1
  return 1 + variadic(...)
end

local function through_pcall()
  depth = depth + 1
  error(select(2, pcall(through_pcall)), 0)
end

local function through_gsub()
  depth = depth + 1
  return (("x"):gsub(".", through_gsub))
end

local function through_coroutine()
  depth = depth + 1
  return (coroutine.wrap(through_coroutine)())
end

local looping = setmetatable({}, {
  __index = function(self, key) depth = depth + 1 return self[key + 1] + 1 end,
  __add = function(self) depth = depth + 1 return (self + 1) * 2 end,
  __call = function(self) depth = depth + 1 return 1 + self() end,
})

report("direct", direct)
report("variadic", variadic, 1, 2, 3)
report("in a coroutine", coroutine.wrap(direct))
report("pcall", through_pcall)
report("gsub", through_gsub)
report("coroutines", through_coroutine)
report("__index", function() return looping[1] end)
report("__add", function() return looping + 1 end)
report("__call", looping)
print(xpcall(direct, function() return "the handler ran" end))

-- Deep recursion that does end, with a yield, a collection or a change of type at the bottom.
local function descend(n, bottom)
  if n == 0 then
    return bottom()
  end
  return n + descend(n - 1, bottom)
end
print(descend(50000, function() return 0 end))
print(descend(50000, function() collectgarbage() return 0.5 end))
local resume = coroutine.wrap(descend)
print(resume(50000, coroutine.yield))
print(resume(1))

-- Below C calls that are nested as deep as Lua allows, each with deep Lua recursion of its own.
local function layered(layers)
  return descend(500, function() return layers == 0 and 0 or select(2, assert(pcall(layered, layers - 1))) end)
end
print(layered(180))

local ping, pong
function ping(n) if n == 0 then return "tail calls take no stack" end return pong(n - 1, n) end
function pong(n, ...) return ping(n) end
print(ping(1000000))
