-- A hook stops any endless loop, however it came to be set, and sees what it sees in stock Lua.

local function stop()
  error("stopped", 0)
end

local endless = {
  "while true do end",
  "repeat until false",
  "::again:: goto again",
  "for _ = 1, math.maxinteger do end",
  "for _ = 1.0, math.huge do end",
  "for _ in function() return 1 end do end",
  "local x = 0.0 while x >= 0 do x = x + 1 end",
  "local function spin() return spin() end spin()",
  "local function wide(n) if n > 0 then wide(n - 1) wide(n - 1) end end wide(100)",
}
for _, source in ipairs(endless) do
  local f = assert(load(source))
  print(source, pcall(function()
    debug.sethook(stop, "", 10000)
    f()
  end))
  debug.sethook()
  local thread = coroutine.create(f)
  debug.sethook(thread, stop, "", 10000)
  print(coroutine.resume(thread))
end

-- The loop is already hot when something that it reaches sets the hook.
local function arm()
  debug.sethook(stop, "", 1000)
end
local trigger = setmetatable({}, { __index = arm, __add = arm, __close = arm, __len = arm, __lt = arm })
for _, action in ipairs { "arm()", "_ = trigger.x", "_ = trigger + 1", "_ = #trigger", "_ = trigger < trigger",
  "local _ <close> = trigger", "pcall(arm)" } do
  turns = 0
  local source = "local arm, trigger = ... while true do turns = turns + 1 if turns == 50000 then %s end end"
  local ok, message = pcall(load(source:format(action)), arm, trigger)
  debug.sethook()
  print(action, ok, message, turns)
end

local function leaf(n) return n + 1 end
local function tail(n) return leaf(n) end
local function work(turns, at, mask, count)
  local events, sum = {}, 0
  for i = 1, turns do
    if i == at then
      debug.sethook(function(event, line)
        events[#events + 1] = event .. ":" .. (line or debug.getinfo(2, "l").currentline)
      end, mask, count)
    end
    sum = tail(sum)
  end
  debug.sethook()
  return sum, table.concat(events, " ")
end
for _, mask in ipairs { "l", "c", "r", "crl", "" } do
  print(mask, work(20000, 19998, mask, mask == "" and 3 or 0))
end
