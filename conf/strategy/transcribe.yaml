# The provider's speech model writes down each clip.
type: transcribe
