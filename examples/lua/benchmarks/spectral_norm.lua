-- A small function called from an inner loop: a matrix's largest singular value, by the power method.

local function element(i, j)
  local diagonal = i + j - 1
  return 1.0 / (diagonal * (diagonal - 1) * 0.5 + i)
end

local function multiply(vector, result, n)
  for i = 1, n do
    local sum = 0.0
    for j = 1, n do
      sum = sum + element(i, j) * vector[j]
    end
    result[i] = sum
  end
end

local function multiply_transposed(vector, result, n)
  for i = 1, n do
    local sum = 0.0
    for j = 1, n do
      sum = sum + element(j, i) * vector[j]
    end
    result[i] = sum
  end
end

local function dot(a, b)
  local sum = 0.0
  for i = 1, #a do
    sum = sum + a[i] * b[i]
  end
  return sum
end

local n = tonumber(arg[1]) or 750
local current, previous, scratch = {}, {}, {}
for i = 1, n do
  current[i] = 1.0
end
for _ = 1, 20 do
  current, previous = previous, current
  multiply(previous, scratch, n)
  multiply_transposed(scratch, current, n)
end
print(string.format("%.9f", math.sqrt(dot(current, previous) / dot(previous, previous))))
