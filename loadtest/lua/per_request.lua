#!lua
-- The reserve script of the designs that call Redis once for each request.
--
-- KEYS   cells, buyers, spent, journal
-- ARGV   place, print, buyer, units, limit, the journal's record, then each cell and its quantity
-- reply  'held', 'replay', 'spent', 'limit' or 'short'
local cells, buyers, spent, journal = unpack(KEYS)
local place, print, buyer, units = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

local old = redis.call('HGET', spent, place)
if old then
  return old == print and 'replay' or 'spent'
end
if (tonumber(redis.call('HGET', buyers, buyer)) or 0) + tonumber(units) > tonumber(ARGV[5]) then
  return 'limit'
end
for i = 7, #ARGV, 2 do
  if (tonumber(redis.call('HGET', cells, ARGV[i])) or 0) < tonumber(ARGV[i + 1]) then
    return 'short'
  end
end

redis.call('XADD', journal, '*', 'hold', ARGV[6])
for i = 7, #ARGV, 2 do
  redis.call('HINCRBY', cells, ARGV[i], '-' .. ARGV[i + 1])
end
redis.call('HINCRBY', buyers, buyer, units)
redis.call('HSET', spent, place, print)
return 'held'
