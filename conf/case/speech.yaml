# Clips with reference transcripts: a JSON or CSV file, or an LJSpeech or LibriSpeech folder.
type: speech
path: ???
limit: null
columns: # a name, a position from 1, or a path such as data[].text; null: look for the usual names
  id: null
  text: null
  audio: null
default:
  strategy: transcribe
  provider: local
  measures: [wer, cer]
