#!lua flags=allow-oom
-- Takes or releases the right to book one room for one stay.
--
-- KEYS[1]  the lock, which holds its owner's token
-- call     owner; lasts_ms to take it, or nothing to release it
-- reply    false if someone else has it
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= call.owner then
  return cmsgpack.pack(false)
end
if call.lasts_ms then
  redis.call('SET', KEYS[1], call.owner, 'PX', int(call.lasts_ms))
else
  redis.call('DEL', KEYS[1])
end
return cmsgpack.pack(true)
