-- The steps on items and guards, which protocol.go explains. ARGV begins with a step, and the
-- node's fingerprint and naming. Unless a step says otherwise, KEYS are one partition's
-- guard, an item, and the keys of any tags that the step needs.
local guard, key = KEYS[1], KEYS[2]
local types, naming = ARGV[2], ARGV[3]

local GUARD_SLACK = 3600000 -- so that a guard's life seldom needs extending
local REMEMBER_FAILURES = 10000
local PROBE_LIFE = 10000
local REMEMBER_PASS = 1000 -- long enough for a waiter's next poll
local TOKEN_DIGITS = 24 -- the rest of a lock is the time of its grant
local MAX_BACKOFF = 1000 -- as in the cache
local MAX_INLINE = 8192 -- every node receives a notice, waiting or not
-- The guard lists the latest deleted tags, each by a mark from its hash, in a ring of pages.
local MARK_DIGITS, PAGE_MARKS, PAGES = 10, 128, 256

local now, corrupt = 0, 0

local function readClock()
  local t = redis.call('TIME')
  now = tonumber(t[1]) * 1000 + math.floor(tonumber(t[2]) / 1000)
end

local function decodeStates(text)
  local states = {}
  for fingerprint, s in pairs(cjson.decode(text)) do
    for _, field in ipairs({'lease', 'drops', 'born', 'expiry', 'size', 'failures', 'retry', 'keep'}) do
      assert(type(s[field]) == 'number')
    end
    assert(type(fingerprint) == 'string' and type(s.lock) == 'string' and type(s.version) == 'string' and type(s.tags) == 'table')
    s.grace = tonumber(s.grace) -- earlier releases kept no stale values
    states[fingerprint] = s
  end
  return states
end

-- Returns the item's states by fingerprint, and whether there is an item.
local function readStates(key)
  local ok, found = pcall(redis.call, 'HGET', key, 'state')
  if ok and not found then return {}, false end
  if ok then ok, found = pcall(decodeStates, found) end
  if ok then return found, true end
  redis.call('DEL', key)
  corrupt = 1
  return {}, false
end

local function newState(g)
  return {epoch = g.epoch, clears = g.clears, lock = '', lease = 0, drops = 0, version = '', born = 0, expiry = 0, size = 0,
    tags = {}, failures = 0, retry = 0, keep = 0}
end

-- Returns when a value is of no more use, even stale. An expiry of 0 means that there is none.
local function keptUntil(s) return s.expiry + (s.grace or 0) end

-- Writes the states that are still of use, with any further fields.
local function writeStates(states, ...)
  local last = 0
  for fingerprint, s in pairs(states) do
    local needed = math.max(s.lease, keptUntil(s), s.keep)
    if needed > now then
      last = math.max(last, needed)
    else
      states[fingerprint] = nil
      redis.call('HDEL', key, fingerprint)
    end
  end
  if last == 0 then return redis.call('DEL', key) end
  redis.call('HSET', key, 'state', cjson.encode(states), ...)
  redis.call('PEXPIRE', key, last - now)
end

local function readGuard(guard, ...)
  local ok, g = pcall(redis.call, 'HMGET', guard, 'epoch', 'drops', 'keep', 'clears' .. naming, ...)
  if not ok then
    redis.call('DEL', guard)
    corrupt, g = 1, {}
  end
  return {epoch = g[1], drops = tonumber(g[2]) or 0, keep = tonumber(g[3]) or 0, clears = tonumber(g[4])}, g[5]
end

-- A state counts until a Clear, or until its naming is cleared.
local function counts(s, g) return s and g.epoch and s.epoch == g.epoch and s.clears == g.clears end

local function keepGuard(g, needed)
  if g.keep >= needed then return end
  redis.call('HSET', guard, 'epoch', g.epoch, 'keep', needed + GUARD_SLACK)
  redis.call('PEXPIRE', guard, needed + GUARD_SLACK - now)
end

local function tagOf(tagKey) return string.sub(tagKey, -32) end
local function tagBucket(tag) return string.sub(tag, 1, 3) end
local function tagMark(tag) return string.sub(tag, 4, 3 + MARK_DIGITS) end

-- Returns the declared key of each tag, by the tag's hash.
local function declaredTags(first)
  local keys = {}
  for i = first, #KEYS do keys[tagOf(KEYS[i])] = KEYS[i] end
  return keys
end

local function tagToken(tagKey)
  local ok, token = pcall(redis.call, 'GET', tagKey)
  return ok and token
end

local function hasLife(s) return s.expiry > now + 1 end -- now is rounded down
local function isKept(s) return keptUntil(s) > now + 1 end

-- Returns whether the value's tags have their tokens still, or nil if one is not declared.
local function tagsHold(s, tagKeys)
  for tag, token in pairs(s.tags) do
    if not tagKeys[tag] then return nil end
    if tagToken(tagKeys[tag]) ~= token then return false end
  end
  return true
end

-- Tells the node how much room the value needs, and which tags to declare.
local function askAgain(s)
  local tags = {}
  for tag in pairs(s.tags) do tags[#tags + 1] = tag end
  return {'again', now, corrupt, table.concat(tags, ' '), s.size}
end

local function grant(states, g, token, lease, replaced)
  local lock = token .. now
  if not g.epoch then g.epoch, g.keep = lock, 0 end
  keepGuard(g, now + lease)
  local s = states[types] or newState(g)
  s.lock, s.lease, s.drops, s.passed = lock, now + lease, g.drops, nil
  states[types] = s
  writeStates(states)
  return {'granted', now, corrupt, lock, s.failures, 0, replaced}
end

local function holds(s, token) return string.sub(s.lock, 1, #token) == token end

-- These pass over times that a clock ahead of this one wrote, as before a failover.
-- Such a lock would hold reads up for as long as the skew, and a back-off fail them.
local function isLocked(s) return s.lease > now and (tonumber(string.sub(s.lock, TOKEN_DIGITS + 1)) or 0) <= now end
local function isBackingOff(s) return s.retry > now and s.retry <= now + MAX_BACKOFF end

-- Copies a value that an earlier release stored under another fingerprint of the same types.
-- It does so only once, or the value could come back after a newer answer.
local function convert(states, former, g)
  local s = states[former]
  if states[types] or not counts(s, g) or not hasLife(s) or s.converted then return end
  local copy = newState(g)
  copy.version, copy.born, copy.expiry, copy.size = s.version, s.born, s.expiry, s.size
  for tag, token in pairs(s.tags) do copy.tags[tag] = token end
  states[types], s.converted = copy, true
  writeStates(states, types, redis.call('HGET', key, former) or '')
end

local steps = {}

-- mode is first, waiting, reload, read, or stale, which is first for a node that would take
-- an expired value. room is for the value, in bytes.
function steps.look(former, token, lease, mode, have, maxAge, room)
  readClock()
  local states, g = readStates(key), readGuard(guard)
  convert(states, former, g)
  if not counts(states[types], g) then states[types] = nil end
  local s, replaced = states[types], nil
  if s and mode == 'reload' and isKept(s) and next(s.tags) then -- the new value may inherit its tags
    if s.size > tonumber(room) then return askAgain(s) end
    replaced = redis.call('HGET', key, types) or ''
  end
  if s and mode ~= 'read' and s.lease > now and holds(s, token) then
    return {'granted', now, corrupt, s.lock, s.failures, 0, replaced} -- the first reply was lost
  end
  if s and mode ~= 'reload' then
    local wanted = hasLife(s) or mode == 'stale' and isKept(s)
    local usable = wanted and s.version ~= have and now - s.born < tonumber(maxAge) and tagsHold(s, declaredTags(3))
    if usable == nil or usable and s.size > tonumber(room) then
      return askAgain(s)
    elseif usable then
      return {'found', now, corrupt, s.version, s.expiry, s.born, redis.call('HGET', key, types) or ''}
    elseif mode == 'read' then
      return {'absent', now, corrupt}
    elseif s.passed and mode == 'waiting' then
      return {'passed', now, corrupt}
    elseif isLocked(s) then
      if not s.awaited then
        s.awaited = true
        redis.call('HSET', key, 'state', cjson.encode(states))
      end
      return {'held', now, corrupt, s.lock, s.lease}
    elseif isBackingOff(s) then
      return {'backoff', now, corrupt, '', s.retry}
    end
  end
  if mode == 'read' then return {'absent', now, corrupt} end
  if s and mode == 'reload' then s.seized = true end -- a Reload means to replace its value
  return grant(states, g, token, tonumber(lease), replaced)
end

-- Compares a node's copies with the items from KEYS[2] on, one for each version. Returns
-- a letter for each: c if the copy is current, o if there may be another value, else g for gone.
function steps.compare(...)
  readClock()
  local versions, g, verdicts = {...}, readGuard(guard), {}
  local tagKeys = declaredTags(#versions + 2)
  for i, version in ipairs(versions) do
    local s = readStates(KEYS[i + 1])[types]
    if not counts(s, g) or not isKept(s) then
      verdicts[i] = 'g'
    elseif s.version ~= version then
      verdicts[i] = 'o'
    else
      verdicts[i] = tagsHold(s, tagKeys) and 'c' or 'g'
    end
  end
  return table.concat(verdicts)
end

function steps.renew(lock, lease)
  readClock()
  local states, g = readStates(key), readGuard(guard)
  local s = states[types]
  if not counts(s, g) or s.lock ~= lock then return 0 end
  s.lease = now + tonumber(lease)
  keepGuard(g, s.lease)
  writeStates(states)
  return 1
end

-- A page is its number, the count of deletions before its first, and their marks. Returns the
-- first two, and the length of the text before the marks, if its last deletion has the count upTo.
local function parsePage(page, upTo)
  local _, start, number, from = string.find(page or '', '^(%d+):(%d+):')
  if start and from + (#page - start) / MARK_DIGITS == upTo then return tonumber(number), tonumber(from), start end
end

-- Notes in a guard that some tags were deleted.
local function listDrops(guard, buckets, marks)
  local g, page = readGuard(guard, 'page')
  if not g.epoch then return end
  local number, from = parsePage(page, g.drops)
  if not number then number, from, page = 0, g.drops, '0:' .. g.drops .. ':' end
  local drops = string.format('%d', g.drops + #buckets)
  local fields = {'drops', drops}
  for i, bucket in ipairs(buckets) do fields[2 * i + 1], fields[2 * i + 2] = bucket, drops end
  page = page .. marks
  if g.drops + #buckets - from >= PAGE_MARKS then
    table.insert(fields, 'page' .. number % PAGES)
    table.insert(fields, page)
    page = (number + 1) .. ':' .. drops .. ':'
  end
  redis.call('HSET', guard, 'page', page, unpack(fields))
end

-- KEYS are so many guards, and then for each of them the keys of the same tags.
function steps.droptags(guards)
  guards = tonumber(guards)
  redis.call('DEL', unpack(KEYS, guards + 1)) -- the first write, so that a full server still allows the rest
  local buckets, marks = {}, {}
  for i = 1, #KEYS / guards - 1 do
    local tag = tagOf(KEYS[guards + i])
    buckets[i], marks[i] = tagBucket(tag), tagMark(tag)
  end
  marks = table.concat(marks)
  for i = 1, guards do listDrops(KEYS[i], buckets, marks) end
  return 1
end

-- The buckets clear most tags at once. For the rest, the pages say whether it was this
-- tag or another of its bucket. If they do not reach back far enough, it may have been.
local function tagDroppedSince(drops, g, tagKeys)
  local suspects = {}
  for tag in pairs(tagKeys) do
    if (tonumber(redis.call('HGET', guard, tagBucket(tag))) or 0) > drops then suspects[#suspects + 1] = tagMark(tag) end
  end
  local field, upTo = 'page', g.drops
  while #suspects > 0 and upTo > drops do
    local page = redis.call('HGET', guard, field)
    local number, from, start = parsePage(page, upTo)
    if not number or from == upTo and field ~= 'page' then return true end
    for _, mark in ipairs(suspects) do
      if string.find(page, mark, start + math.max(drops - from, 0) * MARK_DIGITS + 1, true) then return true end
    end
    field, upTo = 'page' .. (number - 1) % PAGES, from
  end
  return false
end

-- Returns the token of each tag's key, having made it last until expiry.
local function keepTags(tagKeys, fresh, expiry)
  local tokens = {}
  for tag, tagKey in pairs(tagKeys) do
    tokens[tag] = tagToken(tagKey)
    if not tokens[tag] then
      tokens[tag] = fresh
      redis.call('SET', tagKey, fresh, 'PX', expiry - now)
    elseif redis.call('PTTL', tagKey) < expiry - now then
      redis.call('PEXPIRE', tagKey, expiry - now)
    end
  end
  return tokens
end

-- For a Reload that has its answer but may not store it. The load that overtook it
-- may yet fail, and the values that it set out to replace must go all the same.
local function outdate(states)
  for fingerprint, s in pairs(states) do
    if fingerprint ~= types then s.lock, s.lease = '', 0 end
    if fingerprint ~= types or s.seized then s.expiry = 0 end
  end
  if next(states) then writeStates(states) end
end

-- kind is share, unshared, private, privateError, fail or abandon. time is the expiry of a
-- share, and the pause after a failure. reloaded is 1 for a Reload that succeeded.
-- Returns what became of the result, and any notice that the node must publish.
function steps.settle(lock, kind, channel, reloaded, born, time, grace, data)
  readClock()
  born, time, grace, reloaded = tonumber(born), tonumber(time), tonumber(grace), reloaded == '1'
  local version = string.sub(lock, 1, 8)
  local states, exists = readStates(key)
  local s = states[types]
  if not s or not holds(s, lock) then
    if s and s.version == version then return {'done'} end -- the first reply was lost
    if reloaded then outdate(states) end
    return {exists and 'superseded' or 'vanished'}
  end

  local g, tagKeys = readGuard(guard), declaredTags(3)
  local superseded = not counts(s, g) or g.drops > s.drops and tagDroppedSince(s.drops, g, tagKeys)
  if superseded then kind = 'abandon' end
  if superseded and reloaded then outdate(states) end

  local awaited, notice, fields = s.awaited, 'retry 0 0 ', {}
  if kind == 'share' or kind == 'unshared' then
    if reloaded then
      redis.call('DEL', key)
      states = {}
    end
    s = newState(g)
    states[types] = s
  end
  s.lock, s.lease, s.awaited = '', 0, nil
  if kind == 'share' and time + grace > now + 1 then
    keepGuard(g, time + grace)
    s.version, s.born, s.expiry, s.size, s.tags = version, born, time, #data, keepTags(tagKeys, lock, time + grace)
    s.grace, fields = grace > 0 and grace or nil, {types, data}
  elseif kind == 'share' or kind == 'unshared' then
    redis.call('HDEL', key, types)
  end
  if kind == 'fail' then
    s.failures, s.retry, s.keep = s.failures + 1, now + time, now + time + REMEMBER_FAILURES
  elseif kind ~= 'abandon' and not (kind == 'share' and hasLife(s)) then
    if kind == 'private' then s.failures, s.retry = 0, 0 end
    s.passed, s.keep, notice = true, math.max(s.keep, now + REMEMBER_PASS), 'pass 0 0 '
  end
  writeStates(states, unpack(fields))

  local reply = {superseded and 'superseded' or 'done'}
  if awaited then
    if kind == 'share' and #data <= MAX_INLINE then
      notice = (s.passed and 'unkept ' or 'value ') .. born .. ' ' .. time .. ' ' .. data
    end
    notice = 's' .. string.sub(key, -64) .. ' ' .. lock .. ' ' .. notice
    -- This only saves a round trip. A server that shards its channels refuses it.
    if not pcall(redis.call, 'PUBLISH', channel, notice) then reply[2] = notice end
  end
  return reply
end

function steps.delete()
  readClock()
  local lease = 0
  for _, s in pairs((readStates(key))) do lease = math.max(lease, s.lease) end
  redis.call('DEL', key) -- the first write, so that a full server still allows the rest
  if lease > now then -- an empty item tells the holder that its lock did not merely run out
    redis.call('HSET', key, 'state', '{}')
    redis.call('PEXPIRE', key, lease - now)
  end
  return 1
end

function steps.replace(token, lease)
  readClock()
  redis.call('DEL', key)
  return grant({}, readGuard(guard), token, tonumber(lease))
end

-- KEYS are guards. It counts, since a token that came late could bring back an older one.
function steps.clearnamings(others)
  for _, guard in ipairs(KEYS) do
    if readGuard(guard).epoch then
      redis.call('HDEL', guard, 'none') -- the first write, so that a full server still allows the rest
      for other in string.gmatch(others, '%x+') do
        redis.call('HSET', guard, 'clears' .. other, (tonumber(redis.call('HGET', guard, 'clears' .. other)) or 0) + 1)
      end
    end
  end
  return 1
end

-- KEYS are marks for probes to find.
function steps.mark()
  redis.call('DEL', unpack(KEYS)) -- the first write, as above
  for _, mark in ipairs(KEYS) do redis.call('SET', mark, '', 'PX', PROBE_LIFE) end
  return 1
end

-- A write that a replica refuses and a full server allows. Returns 1 if it finds a mark.
function steps.probe() return redis.call('DEL', key) end

return steps[ARGV[1]](unpack(ARGV, 4))
