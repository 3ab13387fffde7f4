# Your own log of user, item and time, split into training and test.
defaults: [_log, _self_]

type: interactions
path: ???
sql: null # where path is a database, a SELECT in place of #table
test: null # a log of test rows, in place of a split; path is then the training side
items: null # an item table, for titles, constraints and diversity
stock: null # a table of item, date and amount; an item may be listed only while in stock
anonymous: null # for rows whose user is empty or a marker such as NA: drop, or keep as one user
events: null # the types of event to predict, such as [purchase]; all stay in the history
columns: # a name or a position from 1; null: look for the usual names; none: do without
  user: null
  item: null
  rating: null
  time: null
  session: null # makes sessions the queries
  event: null # the type of event, for `events`
  users_id: null # the user table's column of ids
  stock_item: null # this and the other stock keys are the stock table's
  stock_date: null
  stock: null # the amount; none: each row is in stock
  id: null # this, title, vector and the two dates are the item table's
  title: null
  vector: null # a list column, numeric columns such as dim_*, or an .npy file
  available_from: null # the dates between which an item may be listed; read only if named
  available_until: null
default:
  redact: true
