# A chat model as the judge, inside the provider's budget and cassette.
type: llm
model: null # null: the provider's. Set it, and the model that answers can change while the judge stays
base_url: null # null: the provider's
api_key_env: null # null: the provider's, or JUDGE_API_KEY where base_url is on another host
prices: null # {input: ..., output: ...}, in US dollars for a million tokens; null: the provider's
rubric: null # a file, or a list of files, each with a criterion of your own as one more measure
fill: false # grade the unjudged documents in each list, for the measures filled_*
labels: null # people's labels, to check the judge against
columns: {} # the labels' column for query, item, answer, grade or a measure, if its name is unusual
