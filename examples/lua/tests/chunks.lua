-- Loads, heats and drops chunks, and prints the resident memory in KiB after each quarter of them.

local function resident()
  local status <close> = assert(io.open("/proc/self/status"))
  return status:read("a"):match("VmRSS:%s*(%d+)")
end

local count = tonumber(arg[1])
for chunk = 1, count do
  local f = load("local t, sum = ..., 0 for i = 1, 20 do sum = sum + t.step * " .. chunk .. " end return sum")
  for _ = 1, 3 do
    assert(f { step = 1 } == 20 * chunk)
  end
  if chunk % 10 == 0 then
    assert(f { step = 0.5 } == 10 * chunk)
  end
  if chunk % (count // 4) == 0 then
    collectgarbage()
    print(resident())
  end
end
