-- Large and odd functions, and what the debug library and error messages see of hot frames.

local function heat(name, source, ...)
  local f = assert(load(source, "=" .. name))
  local results
  for _ = 1, 30 do
    results = table.pack(pcall(f, ...))
  end
  print(name, results.n, table.unpack(results, 1, math.min(results.n, 6)))
  return f
end

local function repeated(count, pattern, separator)
  local parts = {}
  for i = 1, count do
    parts[i] = pattern:gsub("#", i)
  end
  return table.concat(parts, separator or " ")
end

heat("many locals", repeated(190, "local v# = #") .. " for i = 1, 50 do " .. repeated(190, "v# = v# + i")
  .. " if i == 40 then v95 = 0.5 end end return v1, v95, v190")
heat("many constants", "local t = {} " .. repeated(600, "t.k# = #.5") .. " function t:last() return self.k600 end return t:last()")
heat("many upvalues", repeated(150, "local v# = #") .. " return (function() return " .. repeated(150, "v#", "+") .. " end)()")
heat("long list", "local t = { " .. repeated(700, "#", ",") .. ", ... } return #t, t[700], t[702]", 1, 2)
heat("many results", "return table.unpack({}, 1, 5000)")
heat("many arguments", "return select('#', ...), select(-1, ...)", table.unpack({ [3000] = 1 }, 1, 3000))
heat("long concatenation", "local a = ... return #(" .. repeated(100, "a", "..") .. ")", 12)
heat("many branches", "local n = ... " .. repeated(400, "if n % # == 0 then n = n + 1 end") .. " return n", 5040)
heat("nested loops", "local n = 0 " .. repeated(40, "for i# = 1, # % 20 == 0 and 9 or 1 do") .. " n = n + i20 "
  .. repeated(40, "end") .. " return n")
heat("two ways into a loop", [[
  local n, x = 0, ...
  if x then goto second end
  ::first:: n = n + 1
  ::second:: n = n + 2
  if n < 500 then goto first end
  return n
]], true)
heat("fresh upvalues", [[
  local fs = {}
  for i = 1, 100 do local j = i * 2 fs[i] = function() i, j = i + 1, j + 0.5 return i + j end j = j + 1 end
  return fs[1](), fs[1](), fs[100]()
]])
heat("chained __call", [[
  local f = function(...) return select("#", ...) end
  for _ = 1, 15 do f = setmetatable({}, { __call = f }) end
  return f(1)
]])

local stripped = load(string.dump(heat("dumped", "local n = 0 for i = 1, 99 do n = n + i end return n + ...", 1), true))
for i = 1, 30 do
  print(pcall(stripped, i < 30 and i or nil))
end

for _, failure in ipairs { "t.a.b.c = 1", "t:nothing()", "nothing()", "n = n + t", "n = n .. t", "n = #n", "n = up.x.y",
  "n = n < t", "n = n // (i - i)", "n = n | 0.5", "t[nil] = 1", "for _ in n do end", "n = math.floor(t)",
  "n = math.sqrt()", "n = ('x'):byte(t)", "for _ in ipairs() do end", "setmetatable(n, t)", "error(debug.traceback('', 1), 0)" } do
  heat(failure, "local up = {} return (function() local t, n = { a = {} }, 0\nfor i = 1, 99 do n = n + i\nif i == 99 then\n"
    .. failure .. "\nend end end)()")
end

-- The debug library writes to the locals of a hot loop, from a callee and from outside its coroutine.
local function sum_to(limit, visit)
  local sum, step = 0, 1
  for i = 1, limit do
    sum = sum + step
    visit(i)
  end
  return sum
end
print(sum_to(20000, function(i) if i == 15000 then print(debug.getlocal(2, 3)) debug.setlocal(2, 4, 0.5) end end))
local thread = coroutine.create(sum_to)
coroutine.resume(thread, 20000, function(i) if i == 15000 then coroutine.yield() end end)
print(debug.setlocal(thread, 2, 4, "2"), coroutine.resume(thread))

-- One prototype, with a different environment and different upvalues in each closure.
local function reader(_ENV, offset)
  return function() local sum = 0 for _ = 1, 2000 do sum = sum + math.abs(x) + offset end return sum end
end
local first, second = reader({ math = math, x = -1 }, 1), reader({ x = 2.5, math = { abs = math.floor } }, 0.5)
print(first(), first(), second(), first())
debug.upvaluejoin(first, 1, second, 1)
print(first())

-- Metatables of the basic types.
local function measure(value) local sum = 0 for _ = 1, 2000 do sum = sum + value:len() end return sum end
print(measure("abc"))
getmetatable("").__index = { len = function() return 0.5 end }
debug.setmetatable(0, { __index = { len = math.abs } })
print(measure("abc"), measure(-2))

-- A metamethod appears in a metatable that was known to lack it.
local meta = {}
local a, b = setmetatable({ 1, 2 }, meta), setmetatable({}, meta)
local sum = 0
for i = 1, 20000 do
  sum = sum + #a + (a == b and 1 or 0) + (a.missing or 0) + (a[3] or 0)
  b.slot = nil
  if i == 15000 then
    meta.__len, meta.__eq, meta.__index = function() return 10 end, function() return true end, function() return 100 end
    meta.__newindex = function() sum = sum + 1000 end
  end
end
print(sum)
