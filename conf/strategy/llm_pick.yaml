# A chat model picks one of a protocol's candidates and explains it, in one call.
type: llm_pick
prompt: null # a text file of instructions for the model; null: the bundled one
shuffle: false # show the candidates in an order drawn from the seed, to expose position bias
