-- Says how a place stands, once this call's turns have been given out.
local keys = require('line/keys')
local line = require('line/line')
local turns = require('line/turns')
local waiters = require('line/waiters')

local answers = {}

local function admitted(waiter, issued, expires)
  local granted = not waiter.assumed_until and waiter.granted
  granted = granted and { named = { products = granted.names, stay = granted.stay } }
  local scope = granted or (waiter.yields or waiter.assumed_until) and 'yielding' or nil
  return { admitted = { issued, expires, require('line/pressure').others_wait(waiter), scope } }
end

local function with_new_token(waiter, seconds)
  local shortened = waiters.suspended[waiter.member] and seconds < line.rules.token_seconds
  return admitted(waiter, require('line/tokens').issue_all({ waiter.member }, seconds, shortened))
end

-- For a place that had no token before this call.
function answers.for_waiting(member)
  local waiter = waiters.get(member)
  if not waiter then
    -- Another request of this batch gave the place up, or there is no side queue for it any more.
    return require('line/finished').contains(tonumber(member)) and 'expired' or 'far'
  elseif waiter.stage == 'offered' or waiter.stage == 'admitted' then
    if waiter.stage == 'offered' then
      require('line/stages').accept_offer(waiter)
      turns.tokens = turns.tokens + 1
    end
    require('line/admission').note_token(waiter.rank)
    if waiters.suspended[member] then
      redis.call('HDEL', keys.spent, member)
    end
    return with_new_token(waiter, require('line/pressure').token_seconds(waiter))
  end
  local supply = waiter.want and require('line/wants').supply(waiter.want)
  if waiter.queue then
    local queues = require('line/queues')
    local ahead, reason = queues.count_ahead(waiter.queue, waiter), queues.network_of(waiter.queue) and 'network'
    return { near = { position = ahead + 1, ahead = ahead, supply = supply, parked = reason or 'want' } }
  end
  local ahead, rank, front = redis.call('ZRANK', keys.present, member), waiter.rank, line.front
  if not ahead then
    -- Redis has lost the set. The place's next poll records it afresh.
    require('line/stages').forget(member)
    return 'far'
  end
  local gone = rank > front and line.left > 0 and redis.call('ZCOUNT', keys.left, '(' .. int(front), '(' .. int(rank))
  return { near = { rank > front and line.behind + rank - front - (gone or 0) or ahead + 1, ahead, supply } }
end

-- For a place whose token is valid until `expires`. It is renewed while nobody waits for it.
function answers.for_token(member, issued, expires)
  local waiter, rules = waiters.get(member), line.rules
  local running_out = expires - line.second <= rules.token_seconds / 2
  local may_renew = waiter and waiter.stage == 'admitted' and rules.admitting and line.has_stock
  if running_out and may_renew and not require('line/pressure').others_wait(waiter) then
    return with_new_token(waiter, rules.token_seconds)
  end
  return admitted(waiter or {}, issued, expires)
end

return answers
