# Clips with reference transcripts: a JSON or CSV file, or an LJSpeech or LibriSpeech folder.
type: speech
path: ???
limit: null
default:
  strategy: transcribe
  provider: local
  measures: [wer, cer]
