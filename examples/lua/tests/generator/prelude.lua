-- Opens each generated program. Nothing here prints an address, a NaN's sign, or anything in hash order.

local type, select, print, pcall, mathtype, format = type, select, print, pcall, math.type, string.format
local digest, round = 0, 0

local function show(value)
  local kind = mathtype(value) or type(value)
  if kind == "float" then
    return value ~= value and "nan" or format("%a", value)
  elseif kind == "string" then
    return format("%q", value)
  elseif kind == "table" and rawget(value, "boxed") then
    return "box " .. show(rawget(value, "boxed"))
  end
  return (kind == "integer" or kind == "boolean") and tostring(value) or kind
end

local function show_all(...)
  local values = table.pack(...)
  for i = 1, values.n do
    values[i] = show(values[i])
  end
  return table.concat(values, " ")
end

local function note(...)
  local text = show_all(...)
  for i = 1, #text do
    digest = digest * 31 + text:byte(i)
  end
  return ...
end

local function clip(text)
  return (text:gsub("%-nan", "nan"):sub(-60))
end

local function pause(...)
  if coroutine.isyieldable() then
    coroutine.yield(...)
  end
  return ...
end

-- A number that works only through metamethods, which sometimes yield.
local Box = {}
local function box(number)
  return setmetatable({ boxed = number }, Box)
end
local function unbox(value)
  return type(value) == "table" and value.boxed or value
end
for name, operator in pairs {
  add = "+", sub = "-", mul = "*", div = "/", mod = "%", idiv = "//", pow = "^", band = "&", bor = "|",
  bxor = "~", shl = "<<", shr = ">>", lt = "<", le = "<=", eq = "==", concat = "..",
} do
  local apply = load("local a, b = ... return a " .. operator .. " b", "=" .. name)
  Box["__" .. name] = function(a, b)
    return apply(unbox(a), round % 2 == 0 and pause(unbox(b)) or unbox(b))
  end
end
function Box:__unm() return box(-self.boxed) end
function Box:__bnot() return ~self.boxed end
function Box:__len() return 3 end
function Box:__call(...) return self.boxed, ... end

local Base = { z = 5, w = 0.25 }
Base.__index = Base
function Base:get() return self.x end
function Base:add(amount) self.y = self.y + amount return self.y end
local Derived = setmetatable({ z = 6 }, Base)
Derived.__index = Derived
function Derived:get() return self.y end
local Proxy = {
  __index = function(_, key) return pause(Base[key] or 7) end,
  __newindex = function(object, key, value) rawset(object, key, note(value)) end,
}
local Defaults = { __index = function(_, key) return mathtype(key) and 1 or 2.5 end }

local function closer(id)
  return setmetatable({}, { __close = function(_, problem) pause(note(id, problem)) end })
end

local function range(limit)
  return function(_, i) if i < limit then return i + 1, i * 0.5 end end, nil, 0, closer(limit)
end

-- These two look at the function that calls them.
local function note_frame()
  local info = debug.getinfo(2, "lnt")
  note(info.currentline, info.name, info.istailcall)
  for index = 1, 255 do
    local name, value = debug.getlocal(2, index)
    if name and not name:find("^%(") then
      note(name, value)
    end
  end
end

local function set_local(level, wanted, value)
  for index = 1, 255 do
    if debug.getlocal(level + 1, index) == wanted then
      debug.setlocal(level + 1, index, value)
    end
  end
end

local function hook(event, line)
  digest = digest * 33 + #event + (line or debug.getinfo(2, "l").currentline)
end

local function deepen(depth)
  return depth == 0 and 0 or 1 + deepen(depth - 1)
end

local u1, u2, u3, o1, o2, list, floats, map
local abs, floor, sqrt = math.abs, math.floor, math.sqrt
local library = { abs = abs, floor = floor, sqrt = sqrt, min = math.min }

local function reset()
  u1, u2, u3, g1, g2 = 1, 2.5, 3, 4, 0.5
  o1, o2 = setmetatable({ x = 1, y = 2 }, Base), setmetatable({ y = 1.5, x = 3.5 }, Derived)
  list, floats, map = { 1, 2, 3, 4, 5, 6, 7, 8 }, { 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5 }, {}
  Base.z, Derived.z, Derived.__index = 5, 6, Derived
  for name, original in pairs(library) do
    math[name] = original
  end
  abs, floor, sqrt = math.abs, math.floor, math.sqrt
  setmetatable(_G, nil)
end

local function in_coroutine(case, ...)
  local thread = coroutine.create(case)
  local results = table.pack(coroutine.resume(thread, ...))
  for turn = 1, 200 do
    if coroutine.status(thread) == "dead" then
      break
    end
    note(table.unpack(results, 1, results.n))
    note(debug.traceback(thread):gsub("in function '.-'", ""))
    if turn == 50 then
      u1 = 0.75
    end
    results = table.pack(coroutine.resume(thread))
  end
  note(coroutine.close(thread))
  return table.unpack(results, 1, results.n)
end

-- Each case runs in several rounds, so that some changes come only after it has been compiled.
local function run(name, caller, case, ...)
  round = round + 1
  reset()
  local results = show_all(caller(case, ...))
  debug.sethook()
  local entries = 0
  for _ in pairs(map) do
    entries = entries + 1
  end
  print(name, round, results, digest, entries, #list)
  print("", show_all(u1, u2, u3, g1, g2, rawget(o1, "x"), rawget(o1, "y"), rawget(o2, "x"), rawget(o2, "y")))
  print("", show_all(table.unpack(list, 1, 9)), show_all(table.unpack(floats, 1, 9)))
end

