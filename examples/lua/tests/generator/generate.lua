-- Prints the body of a random program for a seed: `lua generate.lua SEED`. It follows prelude.lua.
--
-- A program is mostly well typed, so that its loops get hot. Then, at some turn of a loop in some round,
-- it changes what compiled code may have relied on. Every program ends, and has one statement on a line.

math.randomseed((assert(math.tointeger(tonumber(arg[1])), "the seed must be an integer")))
local random = math.random

local ROUNDS = 6

-- A rule's alternatives are separated by ` | `; `N*` before one makes it N times as likely.
-- `$name` expands another rule, and `\n` starts a line.
local grammar = {
  small = "0 | 1 | 2 | 3 | 7 | (-1) | (-5) | 127 | 128 | 255 | 1000",
  divisor = "1 | 2 | 3 | 7 | 8 | 1000003 | (-1) | (-3) | (-8)",
  large = "math.maxinteger | math.mininteger | 0x7fffffffffffff00 | 2147483647 | 4294967296 | 9007199254740993",
  real = "0.5 | 1.0 | 2.0 | (-1.5) | 0.1 | 3.25 | 1e3",
  extreme = "0.0 | (-0.0) | 1e308 | (1/0) | (-1/0) | (0/0) | 2^53 | 2^63 | (-2^63) | 5e-324",
  shift = "0 | 1 | 5 | 31 | 32 | 63 | 64 | (-1) | (-64) | $integer_name",
  odd_integer = "4*$large | 2*$small | 3.0 | (-0.0) | 2^53 | box(3) | '12'",
  odd_number = "3*$real | 2*$extreme | 2*$large | 2*$small | box(2) | box(1.5) | '10' | '0x10' | '1.5'",
  anything = "3*$number_leaf | nil | true | false | $text_leaf | o1 | o2 | box(1) | note | v",

  integer_name = "2*a | 2*b | 3*$counter | u3",
  integer_place = "3*a | 3*b | u3",
  number_place = "4*x | 4*y | u1 | u2 | g1 | g2 | 2*$object.x | 2*$object.y | list[$index] | floats[$index]",
  object = "2*o1 | 2*o2 | o",
  index = "4*$counter % 8 + 1 | 1 | 8 | ($integer_name & 7) + 1 | $counter % 8 + 1.0",
  key = "$integer_name | $counter % 5 | $counter % 5 + 0.0 | $counter / 2 | $text_leaf | true | 2^53 | o1 | x",

  integer_leaf = "6*$integer_name | 3*$small | #list | #s",
  integer = [[4*$integer_leaf | 3*($integer + $integer) | 2*($integer - $integer) | 2*($integer * $integer)
    | ($integer // $divisor) | 2*($integer % $divisor) | ($integer // ($integer|1)) | ($integer % ($integer|1))
    | ($integer & $integer) | ($integer|$integer) | ($integer ~ $integer) | ($integer << $shift)
    | ($integer >> $shift) | (~$integer) | (- $integer) | ($condition and $integer or $integer)
    | ($integer + $large) | $integer_call]],
  integer_call = "select('#', $values) | (s:byte($counter % 4) or 0) | rawlen(list) | string.len(s) | #$text",
  number_leaf = "8*$number_place | 2*$real | 2*$integer_leaf | $object.z | $object.w",
  number = [[5*$number_leaf | 2*$integer | 4*($number + $number) | 3*($number - $number) | 3*($number * $number)
    | 2*($number / $number) | ($number // $real) | ($number % $real) | ($number % $divisor) | (- $number)
    | ($number // $divisor) | ($number ^ $exponent) | ($condition and $number or $number) | 3*$call
    | (map[$key] or $number_leaf) | (list[$integer_name] or 0) | $rare_number]],
  rare_number = "($number % $number) | ($number // $number) | ($number + $extreme) | ($number_leaf & 255)",
  exponent = "2 | 0.5 | (-1) | 3 | 0",
  call = [[4*($helper($integer, $number)) | 2*$object:get() | $object:add($number_leaf) | (f($integer, $number))
    | $math(unbox($number)) | math.$math(unbox($number)) | math.$math($integer_leaf) | $math($number_leaf)
    | math.min($integer_leaf, $real) | math.max($counter, $small) | math.fmod($counter, $divisor)
    | (math.tointeger($number_leaf) or 0) | (select(-1, $values, $number))]],
  math = "abs | floor | sqrt",
  text_leaf = "3*s | 'x' | 'y' | '' | 'a string that is too long to be interned by Lua'",
  text = "3*$text_leaf | clip($text_leaf .. $integer_leaf .. $text_leaf) | type($anything) | s:sub($small, $small)",
  comparison = "< | <= | > | >= | == | ~=",
  condition_leaf = "3*$counter % $divisor == 0 | 2*$counter $comparison $small | v | not v",
  condition = [[3*$condition_leaf | 3*$integer $comparison $integer | 3*$number $comparison $number
    | $number $comparison $small | $real $comparison $number | $integer $comparison $extreme
    | $large $comparison $number | $text $comparison $text | v == $anything | not ($condition)
    | ($condition and $condition) | ($condition or $condition) | math.type($number) == 'float'
    | type(v) == 'number' | rawequal(v, $anything)]],
  values = "2*$number | $anything, $integer | $varargs | $number, $varargs | table.unpack(list, 1, $counter % 4)",

  statement_leaf = [[8*$integer_place = $integer | 10*$number_place = $number | 2*v = $anything | s = $text
    | a, b = b, a | x, y = y, $number | $number_place, $number_place = $number, $number | 2*map[$key] = $number
    | map[$key] = nil | list[#list % 20 + 1] = $integer | o = $condition and o1 or o2 | v, v = $values
    | o = setmetatable({ x = $number, y = $number }, $class) | v = #{ $integer, $values } | $effect]],
  effect = [[3*note($values) | pause($number) | note_frame() | $helper($integer, $number)
    | note(pcall($helper, $anything, $anything)) | f = function(p, q) a = a + 1 return q + x, p end
    | table.insert(list, $integer) table.remove(list, 1) | note(pcall(error, $anything))]],
  statement = [[20*$statement_leaf | 7*if $moment then $change end | 3*if $condition then\n$block\nend
    | 2*if $condition then\n$block\nelseif $condition then\n$block\nelse\n$block\nend | 3*$loop
    | do\nlocal x, a = $number, $integer\n$block\ny = y + x\nend | $scope | $leave]],
  scope = [[do\nlocal c <close> = closer($integer)\n$block\nend
    | note(pcall(function(...)\n$function_block\nreturn $values\nend, $values))
    | note(xpcall(function(...)\n$function_block\nerror($anything)\nend, note))
    | do\nlocal kept = $number\nf = function(p) kept = kept + p return kept end\n$block\ny = kept\nend
    | for value in coroutine.wrap(function(...)\n$function_block\npause($number)\nend) do note(value) end]],
  block = "2*$statement | 2*$statement\n$statement | $statement\n$statement\n$statement",
  class = "Base | Derived | Proxy",
  change = [[6*$number_place = $odd_number | 4*$integer_place = $odd_integer | 2*setmetatable($object, $class)
    | $object.z = $number_leaf | $object.x = nil setmetatable(o, Proxy) | Base.z = $odd_number | Derived.z = nil
    | Derived.__index = Proxy.__index | $object.get = function() return $real end
    | Base.get = function(self) return self.$field end | for k = 1, 20 do $object['k' .. k] = k end
    | o1, o2 = o2, o1 | list[$index] = nil setmetatable(list, Defaults) | list, floats = floats, list
    | for k = 9, 70 do list[k] = k end | setmetatable(map, Defaults) | g1 = nil setmetatable(_G, Defaults)
    | 2*$helper = function(p, q) return $real, q end | $helper = box(4) | f = $helper | f = math.max
    | math.$math = math.ceil | $math = math.ceil | debug.setupvalue(reset, 1, $odd_number)
    | rejoin($helper)
    | 2*set_local(1, '$local_name', $odd_number) | (function() set_local(2, 'x', $odd_number) end)()
    | (function() x, a = $odd_number, $odd_integer end)() | note_frame() | deepen(300) | collectgarbage()
    | collectgarbage('step') | collectgarbage('generational') | collectgarbage('incremental', 100, 400, 8)
    | debug.sethook(hook, '$mask') | debug.sethook(hook, '', $period) | debug.sethook() | $failure]],
  failure = [[error($anything) | error('stop', 2) | $number_place = $anything | $integer_place = 1.5 | o = nil
    | a = a // 0 | a = a % (b - b) | map[0/0] = 1 | map[v] = 1 | f = nil | s = s .. v | v = v < 1 | v = #v
    | for _ = 1, v do break end | for _ = 1, 2, a - a do end | do local c <close> = v end | o:missing()]],
  field = "x | y | z",
  local_name = "x | y | a",
  mask = "l | c | r | crl",
  period = "1 | 7 | 100",
  bounds = [[6*1, $turns | $turns, 1, -1 | 0, $turns, 3 | 1.0, $turns | $turns, 1, -1.0 | 1, $turns + 0.5
    | 1, $counter % 4 | math.maxinteger - $turns, math.maxinteger | math.mininteger + $turns, -1e300, -1
    | 1, 0 | 1, $turns, $counter % 3 + 1 | $turns, 1, $counter % 2 * 2 - 1]],
  header = [[8*for $new_counter = $bounds do | for $new_counter, e in ipairs(list) do v = e
    | for $new_counter in pairs { 1, 2, 3, 4 } do | for $new_counter, e in range($turns) do y = e
    | for $new_counter, e in next, { 5, 6.5, 7 } do x = e]],
  result = "4*a, b, x, y, s, v | $values | $helper($integer, $number) | $number",
  argument = "6*$small | 2*$real | $odd_number",
}

local rules = {}
for name, text in pairs(grammar) do
  local alternatives = {}
  for alternative in (text:gsub("\\n", "\n") .. " | "):gmatch("(.-)%s+| ") do
    local weight, rest = alternative:match("^(%d+)%*(.*)")
    for _ = 1, tonumber(weight) or 1 do
      alternatives[#alternatives + 1] = rest or alternative
    end
  end
  rules[name] = alternatives
end

-- What the text that is being made may refer to.
local scope = { loops = 0, helpers = 0, case = 0 }
local depths, labels = {}, 0
local MAX_DEPTH = { integer = 2, number = 2, condition = 1, text = 1, statement = 3 }
local special = {}

local function expand(template)
  return (template:gsub("%$([%a_]+)", function(name)
    if special[name] then
      return special[name]()
    end
    local depth = depths[name] or 0
    local alternatives = assert(rules[depth >= (MAX_DEPTH[name] or math.huge) and name .. "_leaf" or name], name)
    depths[name] = depth + 1
    local text = expand(alternatives[random(#alternatives)])
    depths[name] = depth
    return text
  end))
end

local function within(changes, template)
  local outer = scope
  scope = setmetatable(changes, { __index = outer })
  local text = expand(template)
  scope = outer
  return text
end

function special.counter() return "i" .. random(math.min(1, scope.loops), scope.loops) end
function special.new_counter() return "i" .. scope.loops + 1 end
function special.helper() return "h" .. random(0, scope.helpers) end
function special.varargs() return scope.has_varargs and "..." or "nil" end
function special.turns() return scope.loops == 0 and scope.case > 0 and random(20, 90) or random(2, 5) end
function special.function_block() return within({ has_varargs = true, label = false }, "$block") end

function special.moment()
  local round = (scope.case - 1) * ROUNDS + random(ROUNDS)
  local turn = scope.loops > 0 and "i1 == " .. random(2, 30) or "i0 % 16 == " .. random(0, 15)
  if scope.case == 0 then
    return turn .. " and round % 6 == " .. random(0, 5)
  end
  return random(4) == 1 and turn or turn .. " and round == " .. round
end

function special.leave()
  local ways = { "return $result", scope.label and "break" or nil, scope.label and "goto " .. scope.label or nil }
  local way = random(#ways)
  return expand("if " .. (way == 3 and "$condition" or "$moment") .. " then " .. ways[way] .. " end")
end

function special.loop()
  labels = labels + 1
  local label = "next" .. labels
  local shapes = {
    "do local $new_counter = 0 while $new_counter < $turns do $new_counter = $new_counter + 1\n@\nend end",
    "do local $new_counter = 0 repeat $new_counter = $new_counter + 1\n@\nuntil $new_counter >= $turns end",
    "repeat local $new_counter = 0 ::again#:: $new_counter = $new_counter + 1\n@\n"
      .. "if $new_counter < $turns then goto again# end until true",
  }
  local shape = shapes[random(10)]
  shape = expand(shape and shape:gsub("#", labels) or "$header\n@\nend")
  local body = within({ loops = scope.loops + 1, label = label }, scope.loops == 0 and "$block\n$block" or "$block")
  return (shape:gsub("@", { ["@"] = "do\n" .. body .. "\nend ::" .. label .. "::" }))
end

local function emit(changes, template)
  print(within(changes, template))
end

print "local function h0(p, q) return p + q end"
print "local function rejoin(f) local n = 9 pcall(debug.upvaluejoin, f, 1, function() return n end, 1) end"
local LOCALS = "local s, v, o, f = 'text', $small, o1, h0\n"
local helpers = random(1, 3)
for index = 1, helpers do
  local has_varargs = random(4) == 1
  depths.statement = 2
  emit({ helpers = index - 1, has_varargs = has_varargs },
    "local function h" .. index .. (has_varargs and "(a, x, ...)" or "(a, x)") .. "\nlocal i0, b, y = round, 2, u2\n"
      .. LOCALS .. (random(2) == 1 and "$statement\n" or "") .. (random(4) == 1 and "return $call" or "return $number")
      .. "\nend")
end
depths.statement = 0
for case = 1, 4 do
  local has_varargs = random(3) == 1
  emit({ helpers = helpers, case = case, has_varargs = has_varargs },
    "local function case" .. case .. (has_varargs and "(a, x, ...)" or "(a, x)")
      .. "\nlocal i0, b, y = round, $small, $real\n" .. LOCALS .. "$loop\nreturn a, b, x, y, s, v, $values\nend")
  for _ = 1, ROUNDS do
    local caller = random(3) == 1 and "in_coroutine" or "pcall"
    emit({}, ("run('case%d', %s, case%d, $small, $argument, $argument, nil)"):format(case, caller, case))
  end
end
