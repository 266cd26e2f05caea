-- For wrk: whole journeys through the sale `bench`. Each answer lines up its buyer's next call, and
-- a connection with none to make starts a new buyer. Those who are told to wait poll when told to.
local HEAD = ' HTTP/1.1\r\nHost: rushgate\r\n'
local JOIN = 'POST /v1/sales/bench/queue' .. HEAD .. 'Content-Length: 0\r\n\r\n'
local CART = '{"items":[{"sku":"hot","quantity":1}]}'

local ffi = require('ffi')
ffi.cdef('typedef struct { long s; long ns; } moment; int clock_gettime(int, moment *);')
local moment = ffi.new('moment')
local function now_ms()
  ffi.C.clock_gettime(1, moment)
  return tonumber(moment.s) * 1e3 + tonumber(moment.ns) / 1e6
end

local admin_key
local next_calls, keys = {}, 0
local polls, first_poll, last_poll = {}, 1, 0

local function post(path, bearer, more, body)
  return 'POST ' .. path .. HEAD .. 'Authorization: Bearer ' .. bearer .. '\r\n' .. more
    .. 'Content-Type: application/json\r\nContent-Length: ' .. #body .. '\r\n\r\n' .. body
end

local function member(body, name)
  local _, from = body:find('"' .. name .. '":"', 1, true)
  return from and body:sub(from + 1, body:find('"', from + 1, true) - 1)
end

function init(arguments)
  admin_key = arguments[1]
end

function request()
  local poll = polls[first_poll]
  if #next_calls == 0 and poll and poll.due <= now_ms() then
    polls[first_poll], first_poll = nil, first_poll + 1
    return poll.call
  end
  return table.remove(next_calls) or JOIN
end

function response(_, _, body)
  local status = member(body, 'status')
  if status == 'admitted' then
    keys = keys + 1
    next_calls[#next_calls + 1] = post('/v1/sales/bench/reservations', member(body, 'admission_token'),
      string.format('Idempotency-Key: %036d\r\n', keys), CART)
  elseif status == 'held' then
    local id = member(body, 'id')
    next_calls[#next_calls + 1] = post('/v1/admin/sales/bench/reservations/' .. id .. '/confirm', admin_key, '',
      '{"payment_reference":"' .. id .. '"}')
  elseif status == 'waiting' then
    last_poll = last_poll + 1
    polls[last_poll] = {
      due = now_ms() + tonumber(body:match('"poll_after_ms":(%d+)')),
      call = 'GET /v1/sales/bench/queue' .. HEAD .. 'Authorization: Bearer ' .. member(body, 'ticket') .. '\r\n\r\n',
    }
  end
end
