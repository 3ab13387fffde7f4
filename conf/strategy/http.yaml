# Your own HTTP service: each query is posted as JSON, and the reply is {"items": [...], ...}.
type: http
url: ???
headers: {} # take secrets from the environment: {Authorization: "Bearer ${oc.env:MY_TOKEN}"}
method: POST # of the request
query: null # parameters for the url, such as {q: $text}
body: null # a request of your own, such as {question: $text}
reply: null # JMESPath, such as {text: answer, items: 'sources[].id'}
send_history: false # true: also send `user_id`, and the user's rows as `history`
params: {} # sent with each query
version: null # of the service, for the system's fingerprint
dedupe: false # true: keep only the first hit of each id
timeout: 60 # seconds for each query
retries: null # null: 3 after a 408, 429, 502, 503, 504 or a lost connection; a number also covers time-outs
concurrency: 1 # requests at once
send_candidates: false # true: run the retriever and send its ids; false: this is a whole system
