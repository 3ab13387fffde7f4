# One board game for three tastes. The people and the games are fictional and model-written.
defaults: [_protocol, _self_]

version: 1
prompt: Pick one board game that all three will want to play, and explain the compromise.
occasion: One game after dinner, on a rainy evening in a holiday cottage.

people:
  badger:
    name: Badger
    reference: chess
    signals: [strategic, thoughtful, elegant]
    tone: [focused]
  fox:
    name: Fox
    reference: poker
    signals: [bluffing, social, daring]
    tone: [lively]
  owl:
    name: Owl
    reference: ghost stories by the fire
    signals: [cooperative, narrative, atmospheric]
    tone: [friendly]

constraints:
  - {field: minutes, max: 60}
  - {field: mechanics, exclude: [player elimination]}

# A system sees neither a candidate's `role` nor its `signals`.
candidates:
  - title: Abacus
    description: A wordless contest of sliding beads, with no luck and nothing hidden.
    traits: [strategic, elegant, thoughtful, focused, abstract]
    fields: {minutes: 30, mechanics: [pattern building]}
    role: valid # made for Badger alone
  - title: Fibbers' Market
    description: Traders talk up worthless goods and shout down each other's bids.
    traits: [bluffing, social, daring, lively, noisy]
    fields: {minutes: 25, mechanics: [auction]}
    role: valid # made for Fox alone
  - title: Lantern Keepers
    description: >-
      The players keep a lighthouse burning through a storm by planning their shifts together,
      though one of them may be in the pay of the wreckers.
    traits: [cooperative, atmospheric, strategic, thoughtful, bluffing, social]
    fields: {minutes: 55, mechanics: [hidden roles, action points]}
    role: bridge
    signals: {badger: [strategic, thoughtful], fox: [bluffing, social], owl: [cooperative, atmospheric]}
  - title: Night Train to Nowhere
    description: >-
      Passengers piece together who stole the mail from a few cards each, and wager on their own
      version of the story.
    traits: [narrative, atmospheric, thoughtful, social, daring]
    fields: {minutes: 45, mechanics: [deduction, betting]}
    role: bridge
    signals: {badger: [thoughtful], fox: [social, daring], owl: [narrative, atmospheric]}
  - title: Tales of the Marsh
    description: The players tell one fairy tale together from picture cards, and nobody wins.
    traits: [cooperative, narrative, atmospheric, friendly, social]
    fields: {minutes: 40, mechanics: [storytelling]}
    role: valid # nothing in it for Badger

human_measure: fair_compromise
questions:
  - Is the pick fair to all three?
  - Does the explanation link the game to each of them, instead of echoing their keywords?
  - Is it believable for that evening?
