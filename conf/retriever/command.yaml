# Your own program in any language: a line of JSON in for each query, and a line of JSON out.
type: command
argv: ??? # such as [node, search.js]; no shell is involved
body: null # a request of your own, such as {q: $text, size: $depth}
reply: null # JMESPath, such as {items: 'hits.hits[]._id', scores: 'hits.hits[]._score'}
send_history: false # true: also send `user_id`, and the user's rows as `history`
params: {} # sent with each query
version: null # of the program, for the system's fingerprint
dedupe: false # true: keep only the first hit of each id
timeout: 60 # seconds for each query; the first one's include the program's start
retries: 0 # further attempts after an exit or a time-out
concurrency: 1 # copies of the program
