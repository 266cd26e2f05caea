-- Admits those who have just joined if nobody is ahead of them, and records those who are near the front.
local admission = require('line/admission')
local joins = require('line/joins')
local line = require('line/line')
local networks = require('line/networks')
local promises = require('line/promises')
local tokens = require('line/tokens')
local turns = require('line/turns')
local waiters = require('line/waiters')

local newcomers, NONE = {}, {}

-- Those who get a token for anything at once, and the answer that they share. Then the others who have a record.
local plain, plain_answer, recorded = {}, {}, {}

function newcomers.admit()
  local answers, details, rank, last = joins.answers, call.joins or NONE, joins.first_arrival - 1, nil
  local names, network_of, horizon = call.networks or NONE, call.network_of or NONE, nil
  if admission.caught_up then
    networks.prefetch(names)
  end
  for i = 1, #answers do
    if answers[i] == 'far' then
      rank, last = rank + 1, i
      local more, network = details[i] or NONE, names[network_of[i]]
      local has_turn = admission.caught_up and not more.ahead and admission.has_turn_for(rank)
      local member = has_turn and int(rank * line.ISSUERS + line.issuer)
      if has_turn and not (more.want or admission.any_named or admission.network_queue(network, rank)) then
        plain[#plain + 1], answers[i] = member, plain_answer
        admission.count_turn(rank)
        waiters.add_plain_token(member, network)
      elseif has_turn or not (more.ahead or line.drawing or line.present >= line.window) then
        horizon = horizon or promises.horizon()
        local waiter = waiters.new(int(rank * line.ISSUERS + line.issuer), rank, network, more.want)
        if has_turn and not (admission.network_queue(network, rank) or admission.want_queue(waiter)) then
          admission.give_turn(waiter, 'admitted')
          recorded[i], turns.tokens = waiter.member, turns.tokens + 1
        elseif has_turn or rank <= horizon then
          local answer = require('line/polls').register(waiter, horizon)
          answers[i], recorded[i] = answer or false, not answer and waiter.member or nil
        end
      end
    end
  end
  -- A newcomer may be the first from another network. If those ahead are then held back, the answer must know it.
  if last and admission.room < 1 and line.present > 0 then
    networks.note_waiting('near', names[network_of[last]] or '', line.second + 1)
    require('line/offers').park_first()
  end
end

function newcomers.answer()
  if #plain > 0 then
    local pressure, waiter = require('line/pressure'), {}
    local issued, expires = tokens.issue_all(plain, pressure.token_seconds(waiter))
    plain_answer.admitted = { issued, expires, pressure.others_wait(waiter) }
    admission.note_token(line.front)
  end
  for i, member in pairs(recorded) do
    joins.answers[i] = require('line/answers').for_waiting(member)
  end
end

return newcomers
