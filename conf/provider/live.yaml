# Any OpenAI-compatible server. It spends money, and records every reply for provider=replay.
type: live
base_url: null # such as http://127.0.0.1:8080/v1; required unless only your own client calls
model: null # the chat model; required unless only your own client calls
max_calls: null # required: the most requests that the whole command may send, retries included
max_usd: null # a second cap, from `prices`
prices: # US dollars
  input: null # for a million prompt tokens
  output: null # for a million generated tokens
  embedding: null # for a million embedded tokens
  audio_minute: null
model_prices: null # for other models that your own client calls: {NAME: {input: 1, output: 4}}
api_key_env: OPENAI_API_KEY # the name of the variable that holds the key
cassette: outputs/cassette.jsonl # the file of recorded replies
reuse: false # pay only for requests that the cassette lacks
proxy: null # false: your own code's OpenAI and Anthropic clients bypass this budget and cassette
embedding_model: null # null: `model`
embedding_batch: 64 # texts in one request; a batch that the server refuses is halved
query_prefix: null # put before each query that a retriever embeds, such as "query: " for e5
passage_prefix: null # put before each passage, such as "passage: "
transcription_model: null # null: `model`
language: null # of the audio, such as en; null: the server detects it
temperature: null # null: the server's own, since some models accept no other
max_tokens: 2048 # of one reply, a model's hidden reasoning included
max_tokens_field: max_completion_tokens # Ollama and older servers read only max_tokens
options: {} # further fields of a chat request, such as {seed: 1}
concurrency: 4 # requests in flight for each job
retries: 2 # further attempts after a passing fault
timeout: 120 # seconds for one request
