-- Code that never gets hot: each function is called three times and dropped. It is loaded from bytecode,
-- so that the parser's time does not hide the interpreter's.

local step = [[
  record.count = record.count + 1
  if record.count % 3 == 0 then sum = sum + list[record.count % 4 + 1] * 0.5 else sum = sum - #list end
  list[2] = math.max(record.count % 7, ("abc"):len())
]]
local bytecode = string.dump(load("local record, list = ... local sum = 0\n" .. step:rep(60)
  .. "for i = 1, #list do sum = sum + list[i] end return sum"), true)

local record, list, total = { count = 0 }, { 1, 2, 3, 4 }, 0
for _ = 1, 20000 do
  local f = load(bytecode)
  total = total + f(record, list) + f(record, list) + f(record, list)
end
print(("%.1f"):format(total))
