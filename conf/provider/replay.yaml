# Answers from what provider=live recorded. A request that is not there is never sent.
type: replay
cassette: outputs/cassette.jsonl
model: null # null: as recorded. So are temperature, max_tokens and live's other model settings
