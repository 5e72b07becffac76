-- Floating-point arithmetic on the fields of records: planets in orbit around a star.

local sqrt = math.sqrt

local function new_system(planets)
  local bodies = { { x = 0.0, y = 0.0, z = 0.0, vx = 0.0, vy = 0.0, vz = 0.0, mass = 40.0 } }
  for i = 1, planets do
    local radius = 4.5 * i
    local speed = sqrt(bodies[1].mass / radius)
    local cos, sin = math.cos(i * 2.0), math.sin(i * 2.0)
    bodies[#bodies + 1] = {
      x = radius * cos, y = radius * sin, z = 0.1 * i,
      vx = -speed * sin, vy = speed * cos, vz = -0.01 * i,
      mass = 0.02 / i,
    }
  end
  return bodies
end

local function advance(bodies, dt)
  local count = #bodies
  for i = 1, count do
    local a = bodies[i]
    local x, y, z, mass = a.x, a.y, a.z, a.mass
    local vx, vy, vz = a.vx, a.vy, a.vz
    for j = i + 1, count do
      local b = bodies[j]
      local dx, dy, dz = x - b.x, y - b.y, z - b.z
      local squared = dx * dx + dy * dy + dz * dz
      local scale = dt / (squared * sqrt(squared))
      local pull, recoil = b.mass * scale, mass * scale
      vx, vy, vz = vx - dx * pull, vy - dy * pull, vz - dz * pull
      b.vx, b.vy, b.vz = b.vx + dx * recoil, b.vy + dy * recoil, b.vz + dz * recoil
    end
    a.vx, a.vy, a.vz = vx, vy, vz
    a.x, a.y, a.z = x + dt * vx, y + dt * vy, z + dt * vz
  end
end

local function energy(bodies)
  local total = 0.0
  for i, a in ipairs(bodies) do
    total = total + 0.5 * a.mass * (a.vx * a.vx + a.vy * a.vy + a.vz * a.vz)
    for j = i + 1, #bodies do
      local b = bodies[j]
      local dx, dy, dz = a.x - b.x, a.y - b.y, a.z - b.z
      total = total - a.mass * b.mass / sqrt(dx * dx + dy * dy + dz * dz)
    end
  end
  return total
end

local bodies = new_system(4)
local before = energy(bodies)
for _ = 1, tonumber(arg[1]) or 550000 do
  advance(bodies, 0.01)
end
print(string.format("%.7f %.7f", before, energy(bodies)))
