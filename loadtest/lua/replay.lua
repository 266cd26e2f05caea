-- For wrk: sends the requests of a file in order. Each follows its length in six digits.
local file

function init(arguments)
  file = assert(io.open(arguments[1], 'rb'))
  file:setvbuf('full', 1048576)
end

function request()
  local length = file:read(6)
  if not length then
    file:seek('set')
    length = file:read(6)
  end
  return file:read(tonumber(length))
end
