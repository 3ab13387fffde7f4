# Real models on this machine, each by hub name or folder. Needs the `local` or `speech` extra.
type: local
model: sentence-transformers/all-MiniLM-L6-v2 # embeddings; a cross-encoder or Whisper here is used as such
query_prefix: null # put before each query that a retriever embeds, such as "query: " for e5
passage_prefix: null # put before each passage, such as "passage: "; null: the model's own prompt, if it has one
rerank_model: cross-encoder/ms-marco-MiniLM-L6-v2 # the cross-encoder of strategy=rerank
transcription_model: null # null: `model` if you set it, else openai/whisper-base
language: null # of the audio, such as en; null: detected for each clip
cache: null # folder for embeddings and converted models; null: recoeval in the user's cache folder
