-- Every operator on every pair of awkward operands, in code that has been heated on each kind of pair.

local max, min = math.maxinteger, math.mininteger
local integers = { 0, 1, -1, 2, -3, 7, 63, 64, -64, 1 << 31, 1 << 32, (1 << 53) + 1, max, max - 1, min, min + 1 }
local floats = { 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 2.0 ^ 53, 2.0 ^ 63, -2.0 ^ 63, 1e308, 5e-324, 1 / 0, -1 / 0, 0 / 0 }
local others = { "10", "0x10", "1.5", "text", "", true, false, {} }
local all = {}
for _, kind in ipairs { integers, floats, others } do
  table.move(kind, 1, #kind, #all + 1, all)
end

local function show(ok, value)
  if math.type(value) == "float" then
    return value ~= value and "nan" or ("%a"):format(value)
  end
  return (ok and "" or "!") .. (type(value) == "table" and "table" or tostring(value))
end

local hashes = setmetatable({}, {
  __index = function(known, text)
    local hash = 0
    for i = 1, #text do
      hash = hash * 131 + text:byte(i)
    end
    known[text] = hash
    return hash
  end,
})

local function check(expression, warm_pairs)
  local digest = 0
  for _, pair in ipairs(warm_pairs) do
    local f = assert(load("local a, b = ... return " .. expression, "=f"))
    for _ = 1, 20 do
      pcall(f, pair[1], pair[2])
    end
    for _, a in ipairs(all) do
      for _, b in ipairs(expression:find("%f[%a]b%f[%A]") and all or { 1 }) do
        digest = digest * 31 + hashes[show(pcall(f, a, b))]
      end
    end
  end
  print(expression, digest)
end

local unary = { { 5 }, { 4.0 } }
local binary = { { 5, 3 }, { 4.0, 2.0 }, { 5, 2.0 }, { 4.0, 3 } }
for operator in ("+ - * / % // ^ & | ~ << >> < <= > >= == ~="):gmatch("%S+") do
  check("a " .. operator .. " b", binary)
  for constant in ("0 -1 8 -8 64 1000003 0.5 2.0 -0.0 9007199254740993"):gmatch("%S+") do
    check(("a %s %s"):format(operator, constant), unary)
    check(("(%s) %s a"):format(constant, operator), unary)
  end
end
for expression in ("-a ~a #a not(a) math.floor(a) math.ceil(a) math.abs(a) math.sqrt(a) math.tointeger(a)"):gmatch("%S+") do
  check(expression, unary)
end
for expression in ("math.min(a,b) math.max(a,b) math.fmod(a,b) ({[a]=1})[b] ({1,2,3})[a] ('abc'):byte(a)"):gmatch("%S+") do
  check(expression, binary)
end
for step in ("1 -1 2 0 0.5 math.maxinteger math.mininteger"):gmatch("%S+") do
  local loop = "(function() local n, last = 0 for i = a, b, %s do n, last = n + 1, i if n == 3 then break end end "
  check(loop:format(step) .. "return last and last - n end)()", binary)
end
