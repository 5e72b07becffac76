-- Compiled code keeps alive what the interpreter would, no more, and tells the collector of every store.

local function finalized_after(use)
  local count = 0
  use(function() return setmetatable({ value = 1 }, { __gc = function() count = count + 1 end }) end)
  collectgarbage()
  collectgarbage()
  return count
end

for _, mode in ipairs { { "incremental", 100, 400, 6 }, { "generational", 1, 50 } } do
  collectgarbage(table.unpack(mode))

  -- Young objects go into old ones by every kind of store.
  local array, record, keyed, captured = { false, false }, { field = false }, {}, nil
  local function store(i)
    array[1], array[i % 2 + 1], record.field, keyed[record], captured, global = { i }, { i }, { i }, { i }, { i }, { i }
  end
  collectgarbage()
  local sum = 0
  for i = 1, 20000 do
    store(i)
    local _ = { {}, {}, "garbage " .. i, function() return i end }
    sum = sum + array[1][1] + record.field[1] + keyed[record][1] + captured[1] + global[1]
  end
  print(mode[1], sum)

  -- A cache must not take a new metatable, key or function for a dead one at the same address.
  local function read(object) return object.value + object:method() end
  sum = 0
  for i = 1, 300 do
    local class = { ["key" .. i] = 0, value = i, method = load("return " .. i) }
    local object = setmetatable({}, { __index = class })
    for _ = 1, 30 do
      sum = sum + read(object)
    end
    collectgarbage(i % 10 == 0 and "collect" or "step")
  end
  print(sum)

  -- Nor may it keep one alive.
  print(finalized_after(function(new)
    for _ = 1, 10 do
      local class, upvalue = new(), new()
      class.__index, class.method = class, function() return upvalue.value end
      for _ = 1, 500 do
        read(setmetatable({}, class))
      end
    end
  end))

  -- Finalizers run in mid-loop, move the stack, and change what the loop reads.
  local step, finalized = 1, 0
  local function deepen(n) return n == 0 and 0 or 1 + deepen(n - 1) end
  local meddler = { __gc = function() finalized, step = finalized + deepen(200) // 200, 1.0 end }
  sum = 0
  for _ = 1, 3000 do
    setmetatable({}, meddler)
    sum = sum + step
  end
  collectgarbage()
  print(math.tointeger(sum), finalized)

  -- A function outlives every reference to it but its own frame, which may be suspended.
  local resume = coroutine.wrap(load [[
    local sum = 0
    for i = 1, 5000 do
      sum = sum + i
      if i % 1000 == 0 then coroutine.yield(sum) end
    end
  ]])
  for _ = 1, 5 do
    collectgarbage()
    print(resume())
  end
end
