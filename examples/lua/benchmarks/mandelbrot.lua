-- Floating-point arithmetic on locals: how soon each point of a grid leaves the Mandelbrot set.

local function escape_time(cr, ci, limit)
  local zr, zi = 0.0, 0.0
  for step = 1, limit do
    local zr2, zi2 = zr * zr, zi * zi
    if zr2 + zi2 > 4.0 then
      return step
    end
    zr, zi = zr2 - zi2 + cr, 2.0 * zr * zi + ci
  end
  return 0
end

local size = tonumber(arg[1]) or 900
local inside, steps = 0, 0
for row = 0, size - 1 do
  local ci = 2.0 * row / size - 1.0
  for column = 0, size - 1 do
    local time = escape_time(2.0 * column / size - 1.5, ci, 100)
    if time == 0 then
      inside = inside + 1
    else
      steps = steps + time
    end
  end
end
print(inside, steps)
