-- The journal of invalidations, which journal.go explains. It is a hash in the channel's
-- slot. Each call brings what its node last knew of it, and a name for a new generation.
local key, step = KEYS[1], ARGV[1]
local known, knownTicks, knownHead, fresh, capacity = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5], tonumber(ARGV[6])
local naming = ARGV[7]
local FIRST_ARG = 8
local LIFE = 86400000 -- after the last node has gone
local NAMING_LIFE = 600000 -- far longer than a node goes without a call

if step == 'entries' then
  local fields = {}
  for n = tonumber(ARGV[FIRST_ARG]), tonumber(ARGV[FIRST_ARG + 1]) do fields[#fields + 1] = n end
  return redis.call('HMGET', key, unpack(fields))
end

local t = redis.call('TIME')
local now = tonumber(t[1]) * 1000 + math.floor(tonumber(t[2]) / 1000)
local ok, j = pcall(redis.call, 'HMGET', key, 'generation', 'ticks', 'head', 'since', 'born', 'undone', 'previous', 'namings')
if not ok then
  redis.call('DEL', key)
  j = {}
end
local generation, undone, previous = j[1], tonumber(j[6]) or 0, j[7] or 'none'
local ticks, head, since, born = tonumber(j[2]) or 0, tonumber(j[3]) or 0, tonumber(j[4]) or 0, tonumber(j[5]) or 0
if not generation or generation == known and (knownTicks > ticks or knownHead > head) then
  if generation and knownHead > head then undone = 1 end
  previous = undone == 0 and generation or 'none'
  generation, since, born = fresh, head, now
elseif known == previous and knownHead > since then -- the node that found the loss had heard less than this one
  generation, undone, previous = fresh, 1, 'none'
end

local messages, added, outdated = {}, {}, {'none'}
local clearsOthers = step == 'announce' and ARGV[FIRST_ARG + 2] == 'c' .. naming
if step == 'announce' then
  -- After the channel and the node come the messages, each a kind's letter and a subject.
  for i = FIRST_ARG + 2, #ARGV do
    head = head + 1
    local message = string.sub(ARGV[i], 1, 1) .. ARGV[FIRST_ARG + 1] .. string.format('%06x', head % 0x1000000) .. string.sub(ARGV[i], 2)
    table.insert(added, head)
    table.insert(added, now .. ' ' .. message)
    table.insert(outdated, head - capacity)
    table.insert(messages, message)
  end
elseif step == 'repaired' then
  undone = 0
end

-- Another naming is forgotten only once its nodes have gone and its values have been cleared.
local namings, others = {naming .. ':' .. now}, {}
for other, seen in string.gmatch(j[8] or '', '(%x+):(%d+)') do
  if other ~= naming and not (clearsOthers and now - seen > NAMING_LIFE) then
    table.insert(namings, other .. ':' .. seen)
    table.insert(others, other)
  end
end

redis.call('HDEL', key, unpack(outdated)) -- the first write, so that a full server still allows the rest
redis.call('HSET', key, 'generation', generation, 'ticks', ticks + 1, 'head', head, 'since', since, 'born', born, 'undone', undone,
  'previous', previous, 'namings', table.concat(namings, ' '), unpack(added))
redis.call('PEXPIRE', key, LIFE)
for _, message in ipairs(messages) do redis.call('PUBLISH', ARGV[FIRST_ARG], message) end
return {generation, ticks + 1, head, since, born, now, undone, table.concat(others, ' ')}
