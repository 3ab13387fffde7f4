# What followed the latest items of the history in other users' rows.
type: next_item
window: 20 # two events count as a pair up to this many places apart
distance_decay: 0.6 # a pair at distance d weighs d^-distance_decay
backward: 0.3 # the weight of a pair in the reverse order
source_damping: 0.5 # a pair is divided by (users of the history's item + shrink)^source_damping
target_damping: 0.3 # a pair is also divided by (users of the recommended item + shrink)^target_damping
shrink: 20 # added to both counts of users, so that rare items count for less
neighbors: 100 # kept for each item
history: 20 # how many of the latest events are used
age_decay: 1.15 # the latest has age 1, and each weighs age^-age_decay
