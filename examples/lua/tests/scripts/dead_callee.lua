-- A caller is translated while the collector has swept the constants of a callee that it has seen, and not yet
-- the callee itself. Lua's assertions catch a read of them.

collectgarbage("incremental", 100, 4, 1)
local padding = {}
for i = 1, 600 do
  padding[i] = "do local _ <const> = 'padding" .. i .. "' end "
end

for steps = 0, 40 do
  collectgarbage()
  collectgarbage("stop")
  local caller = load("local f, t = ... if f then local value = f(t) return value end")
  local callee = load("return function(t) " .. table.concat(padding) .. "return t.field" .. steps .. " end")()
  -- With the default thresholds, these leave the caller recorded and not yet compiled.
  for _ = 1, 5040 do
    pcall(caller, callee, padding)
  end
  callee = nil
  local weak = setmetatable({ {} }, { __mode = "v" })
  while next(weak) do
    collectgarbage("step", 0)
  end
  for _ = 1, steps do
    collectgarbage("step", 0)
  end
  for _ = 1, 200 do
    assert(pcall(caller))
  end
end
print("done")
