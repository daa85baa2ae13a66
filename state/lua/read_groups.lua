-- Reads parked groups for a review. Changes nothing.
-- In:  groups = [{ queue, name }].
-- Out: groups (for each, in order, as `queue.view_group` gives it, or false if it is gone), shapes.
--include queue

local groups, shapes = {}, {}
for index, each in ipairs(input.groups) do
  if has_run_long() then break end
  groups[index] = queue.view_group(each.queue, each.name, shapes) or false
end
return { groups = groups, shapes = shapes }
