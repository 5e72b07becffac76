-- Strings and the string library: a document is written as JSON and read back.

local escapes = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\t"] = "\\t" }
local unescapes = { ['"'] = '"', ["\\"] = "\\", n = "\n", t = "\t" }

local function write(value, out)
  local kind = type(value)
  if kind == "string" then
    out[#out + 1] = '"' .. value:gsub('["\\\n\t]', escapes) .. '"'
  elseif kind ~= "table" then
    out[#out + 1] = tostring(value)
  elseif #value > 0 then
    for i, item in ipairs(value) do
      out[#out + 1] = i == 1 and "[" or ", "
      write(item, out)
    end
    out[#out + 1] = "]"
  else
    local keys = {}
    for key in pairs(value) do
      keys[#keys + 1] = key
    end
    table.sort(keys)
    out[#out + 1] = "{"
    for i, key in ipairs(keys) do
      out[#out + 1] = (i == 1 and '"' or ', "') .. key .. '": '
      write(value[key], out)
    end
    out[#out + 1] = "}"
  end
  return out
end

local QUOTE, BACKSLASH, SPACE, COMMA, LIST, OBJECT, END_OBJECT, TRUE, FALSE = ('"\\ ,[{}tf'):byte(1, -1)

local function skip_spaces(text, at)
  while text:byte(at) == SPACE do
    at = at + 1
  end
  return at
end

local function read_string(text, at)
  local result, start = "", at + 1
  at = start
  while true do
    local byte = text:byte(at)
    if byte == QUOTE then
      return result .. text:sub(start, at - 1), at + 1
    elseif byte == BACKSLASH then
      result = result .. text:sub(start, at - 1) .. unescapes[text:sub(at + 1, at + 1)]
      at = at + 2
      start = at
    else
      at = at + 1
    end
  end
end

local function read(text, at)
  at = skip_spaces(text, at)
  local byte = text:byte(at)
  if byte == QUOTE then
    return read_string(text, at)
  elseif byte == LIST then
    local list = {}
    repeat
      list[#list + 1], at = read(text, at + 1)
    until text:byte(at) ~= COMMA
    return list, at + 1
  elseif byte == OBJECT then
    local object = {}
    if text:byte(at + 1) == END_OBJECT then
      return object, at + 2
    end
    repeat
      local key, colon = read(text, at + 1)
      object[key], at = read(text, colon + 1)
    until text:byte(at) ~= COMMA
    return object, at + 1
  elseif byte == TRUE then
    return true, at + 4
  elseif byte == FALSE then
    return false, at + 5
  end
  local number = text:match("^-?[%d.]+", at)
  return tonumber(number), at + #number
end

local document = {}
for i = 1, 200 do
  document[i] = {
    id = i * 7919,
    name = "customer number " .. i,
    active = i % 3 == 0,
    balance = i * 12 + 0.25,
    note = 'said "' .. ("very "):rep(i % 5) .. 'good"\n\tand left',
    orders = { i, -i, i * i, { item = "part-" .. i % 17, options = {} } },
  }
end

local text
for _ = 1, tonumber(arg[1]) or 200 do
  text = table.concat(write(document, {}))
  document = read(text, 1)
end

local checksum = 0
for i = 1, #text do
  checksum = (checksum * 31 + text:byte(i)) % 1000003
end
print(#text, checksum)
