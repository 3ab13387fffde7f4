# Your own HTTP service: each query is posted as JSON, and the reply is {"items": [...], ...}.
type: http
url: ???
headers: {} # take secrets from the environment: {Authorization: "Bearer ${oc.env:MY_TOKEN}"}
params: {} # sent with each query
version: null # of the service, for the system's fingerprint
timeout: 60 # seconds for each query
concurrency: 1 # requests at once
send_candidates: false # true: run the retriever and send its ids; false: this is a whole system
