# Ranks a protocol's candidates by the least satisfied person. A chat model, if any, explains.
type: bridge_fit
prompt: null # a text file of instructions for the model; null: the bundled one
