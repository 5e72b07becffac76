-- Integers in small arrays: prefix reversals of every permutation, until its first element is 1.

local function count_flips(permutation, pile, n)
  for i = 1, n do
    pile[i] = permutation[i]
  end
  local flips, top = 0, pile[1]
  while top ~= 1 do
    local low, high = 1, top
    while low < high do
      pile[low], pile[high] = pile[high], pile[low]
      low, high = low + 1, high - 1
    end
    flips, top = flips + 1, pile[1]
  end
  return flips
end

local function fannkuch(n)
  local permutation, pile, swaps = {}, {}, {}
  for i = 1, n do
    permutation[i], swaps[i] = i, 0
  end
  local total, most = 0, 0
  -- Heap's algorithm: each permutation is one swap away from the last.
  local level = 2
  while level <= n do
    if swaps[level] < level - 1 then
      local other = level % 2 == 1 and 1 or swaps[level] + 1
      permutation[other], permutation[level] = permutation[level], permutation[other]
      swaps[level] = swaps[level] + 1
      level = 2
      local flips = count_flips(permutation, pile, n)
      total = total + flips
      if flips > most then
        most = flips
      end
    else
      swaps[level] = 0
      level = level + 1
    end
  end
  return total, most
end

local n = tonumber(arg[1]) or 9
for _ = 1, 4 do
  print(fannkuch(n))
end
