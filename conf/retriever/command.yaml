# Your own program in any language: a line of JSON in for each query, and a line of JSON out.
type: command
argv: ??? # such as [node, search.js]; no shell is involved
params: {} # sent with each query
version: null # of the program, for the system's fingerprint
timeout: 60 # seconds for each query; the first one's include the program's start
concurrency: 1 # copies of the program
