-- Allocation and collection: many short-lived trees beside one that stays.

local function build(depth)
  if depth == 0 then
    return {}
  end
  return { build(depth - 1), build(depth - 1) }
end

local function size(tree)
  if tree[1] then
    return 1 + size(tree[1]) + size(tree[2])
  end
  return 1
end

local deepest = tonumber(arg[1]) or 15
local lasting = build(deepest)
for depth = 4, deepest, 2 do
  local nodes = 0
  for _ = 1, math.floor(2 ^ (deepest - depth + 4)) do
    nodes = nodes + size(build(depth))
  end
  print(depth, nodes)
end
print(size(lasting))
