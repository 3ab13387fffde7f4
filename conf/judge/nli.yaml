# Faithfulness from an entailment model on this machine: no key and no cost. Needs the `local` extra.
type: nli
model: cross-encoder/nli-MiniLM2-L6-H768 # a hub name or a folder
labels: null # people's labels, to check the judge against
columns: {} # the labels' column for query, item, answer, grade or a measure, if its name is unusual
