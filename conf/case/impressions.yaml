# Your own log of what was shown and what was clicked, with a row for each shown item.
type: impressions
path: ???
sql: null # where path is a database, a SELECT in place of #table
columns: # a name, a position from 1, or a path; null: look for the usual names; none: do without
  request: null
  query: null
  text: null # the query's words, where `query` is an id
  user: null
  context: null # columns whose values together stand for the query, such as [page, device]
  item: null
  position: null
  reward: null # a click as 0 or 1, or any other amount
  event: null # in place of a reward: whether a row is an impression or a click
  time: null
  propensity: null # the chance that this item stood at this position
  arm: null # the arm of an A/B test
cutoff: null # systems train on the clicks before it: a share of the rows, a UTC date, or -7d
position_bias: null # how much each position is seen, such as [1, 0.6, 0.4]; null: fit it
limit: 10
allow_seen: true
default:
  retriever: logged
  strategy: as_is
  references: [logged]
  measures: [expected_clicks@10, ips, snips, effective_sample_size]
  redact: true
