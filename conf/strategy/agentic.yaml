# Retrieves, judges the evidence, searches again if need be, then answers with citations or abstains.
type: agentic
rounds: 3 # the most searches for one question, and the most chat calls
passages: 5 # how many of the best passages are read
assess_prompt: null # a text file that replaces the bundled instructions for judging the evidence
answer_prompt: null # a text file that replaces the bundled instructions for answering
