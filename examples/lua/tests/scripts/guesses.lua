-- Code is heated on one kind of value, and then meets others.

local function show(...)
  local values = table.pack(...)
  for i = 1, values.n do
    local value = values[i]
    values[i] = value ~= value and "nan" or type(value) == "table" and "table" or tostring(value)
  end
  return table.concat(values, " ")
end

-- Each surprise gets code of its own, which has seen only the usual arguments.
local function surprise(source, usual, ...)
  for _, unusual in ipairs { ... } do
    local f = assert(load(source, "=guess"))()
    for _ = 1, 60 do
      f(table.unpack(usual))
    end
    print(source, show(pcall(f, table.unpack(unusual))), show(f(table.unpack(usual))))
  end
end

local numbers = { { -0.0 }, { 0 / 0 }, { 2 ^ 63 }, { -2 ^ 63 }, { math.mininteger }, { math.maxinteger }, { -1.5 }, { "8" }, {} }
for _, name in ipairs { "sqrt", "floor", "ceil", "abs", "sin", "cos", "exp" } do
  for _, usual in ipairs { { 3 }, { 2.5 } } do
    surprise("return function(x) return math." .. name .. "(x) end", usual, table.unpack(numbers))
  end
end
for _, name in ipairs { "min", "max" } do
  local source = "return function(a, b) local r = math." .. name .. "(a, b) return r end"
  surprise(source, { 1.0, 2.0 }, { 0.0, -0.0 }, { -0.0, 0.0 }, { 0 / 0, 1.0 }, { 1.0, 0 / 0 }, { 1, 1.0 })
  surprise(source, { 1, 2 }, { math.mininteger, math.maxinteger }, { 1.0, 1 }, { 1 })
end
surprise("return function(s, i) return s:len(), s:byte(i) end", { "abc", 2 },
  { "abc", 0 }, { "abc", 4 }, { "abc", -1 }, { "", 1 }, { ("\255"):rep(50), 50 }, { "abc", 1.0 }, { "abc" })
surprise("return function(t) local n = 0 for i, v in ipairs(t) do n = n + i * v end return n end", { { 1, 2 } },
  { { 1, 2.5, nil, 4 } }, { { [1] = 1, [2] = 2 } }, { "text" },
  { setmetatable({ 1 }, { __index = function(_, i) return i < 4 and i or nil end }) })

-- An exit from within inlined calls gives each its frame.
local nested = [[
  local function inner(a, b) local sum = a.x + b return sum, sum * 2 end
  local function middle(a, b) local kept = b + 1 local first, second = inner(a, b) return kept + first, second end
  return function(a, b) local before = b * 2 return before, middle(a, b) end
]]
local spy = setmetatable({}, { __index = function()
  for level = 2, 4 do
    local info = debug.getinfo(level, "nl")
    print(info.name, info.currentline, show(debug.getlocal(level, 2)), show(debug.getlocal(level, 3)))
  end
  return 7
end })
surprise(nested, { { x = 1 }, 2 }, { { x = 0.5 }, 2 }, { { y = 0, z = 0, x = 1 }, 2 }, { {}, 2 }, { spy, 2 })
surprise([[
  local function step(limit, i) if i < limit then return i + 1, i * 2 end end
  return function(limit) local n = 0 for i, twice in step, limit, 0 do n = n + i + twice end return n end
]], { 5 }, { 5.5 }, { 0 }, { "5" })

-- Methods come from the object, its class and further up, and chains may be cycles.
local base = { get = function(self) return self.value end }
base.__index = base
local derived = setmetatable({}, base)
derived.__index = derived
local cycle = {}
cycle.__index = setmetatable(cycle, cycle)
for _, class in ipairs { base, derived } do
  surprise("return function(object) local value = object:get() return value end", { setmetatable({ value = 1 }, class) },
    { setmetatable({ value = 2 }, base) }, { setmetatable({ value = 3 }, derived) }, { setmetatable({}, cycle) },
    { setmetatable({ get = function() return "own" end }, class) }, { setmetatable({}, {}) })
end

-- Lua computes the key, in the higher register, before it loads the table.
surprise("local t = {} return function(i) t[i % 2 + 1] = i return t[i % 2 + 1], 1 < i + 1 end", { 1 }, { 2 }, { 0.5 })

surprise("return function(a, b) return a & b, ~a end", { 4.0, 6 }, table.unpack(numbers))
surprise("return function(a) return a | 0 end", { 4.0 }, { 5 }, table.unpack(numbers))
