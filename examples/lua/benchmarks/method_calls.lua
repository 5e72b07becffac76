-- Methods found through metatables, with inheritance: accounts of three classes take turns at one call site.

local function class(parent)
  local methods = setmetatable({}, parent)
  methods.__index = methods
  return methods
end

local Account = class()

function Account:new(balance)
  return setmetatable({ balance = balance, operations = 0 }, self)
end

function Account:fee()
  return 0
end

function Account:deposit(amount)
  self.balance = self.balance + amount
  self.operations = self.operations + 1
end

function Account:can_pay(amount)
  return self.balance >= amount
end

function Account:transfer(to, amount)
  local cost = amount + self:fee()
  if self:can_pay(cost) then
    self:deposit(-cost)
    to:deposit(amount)
  end
end

local Checking = class(Account)

function Checking:fee()
  return 1
end

local Credit = class(Checking)

function Credit:can_pay(amount)
  return self.balance + 500 >= amount
end

local classes = { Account, Checking, Credit }
local accounts = {}
for i = 1, 30 do
  accounts[i] = classes[i % #classes + 1]:new(100 * i)
end

for round = 1, tonumber(arg[1]) or 150000 do
  for i = 1, #accounts do
    accounts[i]:transfer(accounts[(i + round) % #accounts + 1], round % 50 + i)
  end
  accounts[round % #accounts + 1]:deposit(25)
end

local balance, operations = 0, 0
for _, account in ipairs(accounts) do
  balance, operations = balance + account.balance, operations + account.operations
end
print(balance, operations)
