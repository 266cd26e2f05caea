#!lua flags=allow-oom
-- Books the next free turn under a rate that all gateways share.
--
-- KEYS   when the next turn is, in microseconds
-- call   gap_us: the time between turns
-- reply  microseconds to wait
local gap_us = call.gap_us
local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local turn_us = math.max(now_us, tonumber(redis.call('GET', KEYS[1])) or 0)
local keep_ms = math.ceil((turn_us + gap_us - now_us) / 1000) + 1000
redis.call('SET', KEYS[1], int(turn_us + gap_us), 'PX', int(keep_ms))
return cmsgpack.pack(turn_us - now_us)
