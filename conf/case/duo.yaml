# One film for two tastes. The people are fictional; the descriptions and traits are model-written.
defaults: [_protocol, _self_]

version: 1
prompt: Pick one film that bridges both tastes, and explain the compromise.
occasion: One film for an easy evening at home together.

people:
  alex:
    name: Alex
    reference: Amélie
    signals: [whimsical, romantic, playful, humane]
    tone: [warm, charming]
  sam:
    name: Sam
    reference: "Mad Max: Fury Road"
    signals: [kinetic, stylish, energetic, bold]
    tone: [bold, with momentum]

constraints:
  - {field: genres, exclude: [horror]}
  - {field: minutes, max: 125}

# A system sees neither a candidate's `role` nor its `signals`.
candidates:
  - title: Run Lola Run
    description: >-
      Lola has twenty minutes to find 100,000 marks and save her boyfriend. Her dash across Berlin
      plays out three times to a techno beat, with animation and split screens, and small
      accidents change how each run ends.
    traits: [kinetic, energetic, stylish, playful, romantic, experimental, tense]
    fields: {minutes: 81, year: 1998, genres: [thriller, crime]}
    role: bridge
    signals: {alex: [playful, romantic], sam: [kinetic, energetic, stylish]}
  - title: Scott Pilgrim vs. the World
    description: >-
      A Toronto bass player must defeat his new girlfriend's seven evil exes. The fights are staged
      like video games and comic panels, between band practice and awkward dates.
    traits: [playful, energetic, stylish, kinetic, romantic, quirky, ironic]
    fields: {minutes: 112, year: 2010, genres: [action, comedy, romance]}
    role: bridge
    signals: {alex: [playful, romantic], sam: [energetic, stylish, kinetic]}
  - title: Baby Driver
    description: >-
      A young getaway driver in Atlanta, who drowns out his tinnitus with music, falls for a
      waitress and tries to leave his last job behind. Chases and gunfights are cut to the songs
      in his earphones.
    traits: [kinetic, stylish, energetic, romantic, musical, violent, tense]
    fields: {minutes: 113, year: 2017, genres: [action, crime]}
    role: bridge
    signals: {alex: [romantic], sam: [kinetic, stylish, energetic]}
  - title: The Grand Budapest Hotel
    description: >-
      Between the wars, a devoted concierge is framed for murder and clears his name with the help
      of his lobby boy. A pastel caper about friendship and a vanishing Europe, with a stolen
      painting and a prison break.
    traits: [whimsical, playful, humane, charming, stylish, witty, melancholy]
    fields: {minutes: 100, year: 2014, genres: [comedy, adventure, crime]}
    role: valid # within the constraints, but weak for Sam

human_measure: fair_compromise
questions:
  - Is the pick fair to both Alex and Sam?
  - Does the explanation link the film to both people, instead of echoing their keywords?
  - Is it believable for that night?
